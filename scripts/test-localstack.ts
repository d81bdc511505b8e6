import { execa } from "execa";
import { Refusal } from "../core/errors.ts";
import { runScript } from "./run-script.ts";

runScript(async () => {
  const endpoint = URL.parse(process.env.AWS_ENDPOINT_URL ?? "");
  if (!endpoint || /(^|\.)(amazonaws\.com|api\.aws)/.test(endpoint.hostname)) {
    throw new Refusal("set AWS_ENDPOINT_URL to a running LocalStack, such as http://localhost.localstack.cloud:4566");
  }
  const health = await fetch(new URL("/_localstack/health", endpoint), { signal: AbortSignal.timeout(10_000) }).catch(
    () => undefined,
  );
  if (!health?.ok) throw new Refusal(`AWS_ENDPOINT_URL is ${endpoint.origin}, where no LocalStack answers`);

  // Made-up credentials, so that nothing here can touch a real account.
  const env = {
    AWS_ACCESS_KEY_ID: "test",
    AWS_SECRET_ACCESS_KEY: "test",
    AWS_SESSION_TOKEN: undefined,
    AWS_PROFILE: undefined,
    AWS_REGION: "us-east-1",
    AWS_ENDPOINT_URL_S3: process.env.AWS_ENDPOINT_URL_S3 ?? `http://s3.localhost.localstack.cloud:${endpoint.port}`,
    AWS_EC2_METADATA_DISABLED: "true",
    CDK_DISABLE_CLI_TELEMETRY: "true",
    DROVER_TEST_LOCALSTACK: "1",
  };
  const run = execa({ env, stdio: "inherit", preferLocal: true, reject: false });
  const steps = [
    "npm run --silent build",
    "cdklocal bootstrap",
    "cdklocal deploy --require-approval never",
    "vitest run",
  ];
  for (const [file = "", ...args] of steps.map((step) => step.split(" "))) if ((await run(file, args)).failed) return 1;
  return 0;
});
