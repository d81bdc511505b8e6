import { defineConfig } from "vitest/config";

/** Nothing in a test may look for real credentials, or call home. */
const env = {
  AWS_ACCESS_KEY_ID: "test",
  AWS_SECRET_ACCESS_KEY: "test",
  AWS_REGION: "us-east-1",
  AWS_EC2_METADATA_DISABLED: "true",
  AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED: "true",
  CDK_DISABLE_CLI_TELEMETRY: "true",
  // Nor does one need further authorities, which would double the time that Node takes to start.
  NODE_EXTRA_CA_CERTS: "",
};

export default defineConfig({
  test: {
    // End-to-end tests mostly wait for podman, so one more than two cores have.
    maxWorkers: 3,
    projects: [
      { test: { name: "unit", env, include: ["test/**/*.test.ts"], exclude: ["test/e2e/**"], testTimeout: 60_000 } },
      {
        test: {
          name: "e2e",
          env,
          include: ["test/e2e/**/*.test.ts"],
          globalSetup: "test/e2e/support/global-setup.ts",
          testTimeout: 180_000,
          hookTimeout: 120_000,
          expect: { poll: { timeout: 40_000, interval: 150 } },
        },
      },
    ],
  },
});
