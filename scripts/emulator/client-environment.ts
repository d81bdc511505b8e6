import { copyFile, writeFile } from "node:fs/promises";
import { join, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { execa } from "execa";
import { ValidationError } from "../../core/util/errors.ts";

export type Emulator = {
  endpoint: string;
  /** Where MiniStack listens for MQTT. */
  mqttPort: number;
  /** The CA of the endpoint's certificate, if that is a private CA. */
  ca?: string;
};

/** The path at which each emulator serves its broker's CA certificate. */
const brokerAuthorities = { ministack: "/_ministack/iot/ca.pem", localstack: "/_aws/iot/LocalStackIoTRootCA.pem" };

/** Fetches in a child process, because Node reads extra CAs only at startup. Returns undefined if the request fails. */
async function get(url: URL, caFile: string): Promise<string | undefined> {
  const script =
    "fetch(process.argv[1]).then(async (reply) => reply.ok ? console.log(await reply.text()) : process.exit(1))";
  const options = { env: { NODE_EXTRA_CA_CERTS: caFile }, timeout: 20_000, reject: false };
  const { failed, stdout } = await execa(process.execPath, ["--eval", script, url.href], options);
  return failed ? undefined : stdout;
}

/** Returns the variables that point the CDK, `drover` and `drover-agent` at an emulator. Their files go into `folder`. */
export async function clientEnvironment(
  { endpoint, mqttPort, ca = "" }: Emulator,
  folder: string,
): Promise<Record<string, string>> {
  const [caFile, shim] = [join(folder, "authorities.pem"), join(folder, "shim.mjs")];
  await writeFile(caFile, ca);
  const miniStackCa = await get(new URL(brokerAuthorities.ministack, endpoint), caFile);
  const brokerCa = miniStackCa ?? (await get(new URL(brokerAuthorities.localstack, endpoint), caFile));
  if (!brokerCa) throw new ValidationError(`no MiniStack, and no LocalStack with IoT, answers at ${endpoint}`);
  await writeFile(caFile, `${ca}\n${brokerCa}\n`);
  await copyFile(resolve("test/localstack/shim.ts"), shim);
  return {
    // These credentials are fake, so that nothing can reach a real account.
    AWS_ACCESS_KEY_ID: "test",
    AWS_SECRET_ACCESS_KEY: "test",
    AWS_SESSION_TOKEN: "",
    AWS_PROFILE: "",
    AWS_REGION: "us-east-1",
    AWS_ENDPOINT_URL: endpoint,
    AWS_ENDPOINT_URL_S3: endpoint,
    AWS_EC2_METADATA_DISABLED: "true",
    AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED: "true",
    CDK_S3_FORCE_PATH_STYLE: "true",
    CDK_DISABLE_CLI_TELEMETRY: "true",
    AWS_CA_BUNDLE: caFile,
    NODE_EXTRA_CA_CERTS: caFile,
    NODE_OPTIONS: `--import=${pathToFileURL(shim)}`,
    EMULATOR_MQTT_PORT: miniStackCa ? String(mqttPort) : "",
  };
}
