import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { Agent } from "node:https";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { IAMClient, ListRolesCommand, PutRolePolicyCommand } from "@aws-sdk/client-iam";
import { ListQueuesCommand, SetQueueAttributesCommand, SQSClient } from "@aws-sdk/client-sqs";
import { execa } from "execa";
import { expect, onTestFailed, onTestFinished } from "vitest";
import { listen } from "../../local/network/listen.ts";
import { makeAuthority, makeServerCredential } from "../../local/pki/authority.ts";
import { clientEnvironment } from "../../scripts/emulator/client-environment.ts";
import { startMiniStack } from "../../scripts/emulator/ministack.ts";

/** An emulator that is already running, such as LocalStack. */
const givenEndpoint = process.env.DROVER_TEST_EMULATOR;

async function freePorts() {
  const [http, mqtt] = await Promise.all([listen(0), listen(0)]);
  await Promise.all([http, mqtt].map(({ server }) => new Promise((done) => server.close(done))));
  return { http: http.port, mqtt: mqtt.port };
}

/** MiniStack's settings for HTTPS, and for naming the caller to the API. Release 0.1.0 needs both. */
async function strictSettings(folder) {
  const authority = await makeAuthority();
  const hosts = ["127.0.0.1", "localhost", "*.execute-api.localhost", "*.iot.us-east-1.localhost"];
  const { cert, key } = await makeServerCredential(authority, ...hosts);
  const files = { MINISTACK_SSL_CERT: cert, MINISTACK_SSL_KEY: key, NODE_EXTRA_CA_CERTS: authority.cert };
  const env = { USE_SSL: "1", AUTH: "true" };
  for (const [name, text] of Object.entries(files)) {
    env[name] = join(folder, `${name}.pem`);
    writeFileSync(env[name], text);
  }
  return { env, ca: authority.cert };
}

async function ownMiniStack(folder, strict) {
  const ports = await freePorts();
  const { env, ca } = strict ? await strictSettings(folder) : {};
  const { DROVER_TEST_MINISTACK: python, DROVER_TEST_NODE24: lambdaNode } = process.env;
  const miniStack = await startMiniStack({ python, folder, ports, lambdaNode, env });
  onTestFailed(() => console.error(miniStack.output().slice(-6000)));
  onTestFinished(miniStack.stop);
  return { endpoint: `${strict ? "https" : "http"}://127.0.0.1:${ports.http}`, mqttPort: ports.mqtt, ca };
}

/** An emulator of AWS for the length of one test, with the CDK CLI pointed at it. */
export async function startEmulator({ strict } = {}) {
  // The folder is inside a package of ES modules, as that of `npm run emulator` is.
  const parent = mkdtempSync(join(tmpdir(), "drv-"));
  writeFileSync(join(parent, "package.json"), '{ "type": "module" }');
  const folder = mkdtempSync(join(parent, "e"));
  onTestFinished(() => rmSync(parent, { recursive: true, force: true }));
  const emulator = givenEndpoint ? { endpoint: givenEndpoint, mqttPort: 0 } : await ownMiniStack(folder, strict);
  const variables = Object.entries(await clientEnvironment(emulator, folder));
  const env = Object.fromEntries(variables.map(([name, value]) => [name, value || undefined]));
  const assembly = join(folder, "cdk.out");

  /** Runs the CDK CLI in `cwd`, and returns all that it printed. */
  async function cdk(args, cwd = ".") {
    const options = { cwd, env: { ...env, CDK_HOME: folder }, all: true, reject: false, stdin: "ignore" };
    const { exitCode, all } = await execa(resolve("node_modules/.bin/cdk"), ["--no-notices", ...args], options);
    expect(exitCode, `cdk ${args.join(" ")}\n${all}`).toBe(0);
    return all;
  }

  /** Turns off a strict MiniStack's access checks, which differ from those of AWS. docs/testing.md says how. */
  async function relaxAccess() {
    const options = { endpoint: emulator.endpoint, requestHandler: { httpsAgent: new Agent({ ca: emulator.ca }) } };
    const [iam, sqs] = [new IAMClient(options), new SQSClient({ ...options, useQueueUrlAsEndpoint: false })];
    const PolicyDocument = JSON.stringify({ Statement: [{ Effect: "Allow", Action: "*", Resource: "*" }] });
    for (const { RoleName } of (await iam.send(new ListRolesCommand())).Roles)
      await iam.send(new PutRolePolicyCommand({ RoleName, PolicyName: "emulator", PolicyDocument }));
    for (const QueueUrl of (await sqs.send(new ListQueuesCommand())).QueueUrls)
      await sqs.send(new SetQueueAttributesCommand({ QueueUrl, Attributes: { Policy: "" } }));
  }

  return {
    relaxAccess,
    env,
    assembly,
    cdk,
    /** Outside a project, so that the CDK does not synthesize the app only to learn the account. */
    bootstrap: () => cdk(["bootstrap", "aws://000000000000/us-east-1"], folder),
    deploy: (flags = [], cwd = ".") =>
      cdk(["deploy", "--require-approval=never", `--output=${assembly}`, ...flags], cwd),
  };
}
