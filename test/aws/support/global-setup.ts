import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { execa } from "execa";

export default async function setup({ provide }) {
  const out = mkdtempSync(join(tmpdir(), "drover-cdk-"));
  // With no credentials at all, the CLI asks nobody whose account this is.
  const env = {
    AWS_ACCESS_KEY_ID: undefined,
    AWS_SECRET_ACCESS_KEY: undefined,
    AWS_PROFILE: undefined,
    AWS_CONFIG_FILE: "/dev/null",
    AWS_SHARED_CREDENTIALS_FILE: "/dev/null",
    AWS_EC2_METADATA_DISABLED: "true",
    CDK_DISABLE_CLI_TELEMETRY: "true",
  };
  await execa("cdk", ["synth", "--quiet", "--output", out, "--context", "ecr=fleet/*"], { preferLocal: true, env });
  provide("assembly", out);
  return () => rmSync(out, { recursive: true });
}
