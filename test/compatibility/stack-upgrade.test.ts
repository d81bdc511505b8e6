import { cpSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { decodeToken, encodeToken } from "../../core/protocol/enrollment.ts";
import { service, startFleet } from "../e2e/support/fleet.ts";
import { startEmulator } from "../localstack/emulator.ts";
import { builtProgram } from "../support/cli.ts";
import { deployment } from "../support/documents.ts";
import { isAll } from "../support/tiers.ts";
import { release, releasedProgram } from "./release.ts";

/** Another one of these would lose data or messages, or shut out devices, tokens or people. */
const stateful =
  /AWS::(DynamoDB::Table|KMS::Key|SQS::Queue|IoT::Policy|ApiGatewayV2::Api|IAM::ManagedPolicy|Logs::LogGroup)\b/;

const isSkipped = !release || !isAll;

test.skipIf(isSkipped)("the released stack is upgraded in place under its gateway", { timeout: 900_000 }, async () => {
  const emulator = await startEmulator({ strict: true });
  const fleet = await startFleet([], { emulator, programs: releasedProgram });
  const outputsFile = join(fleet.folder, "outputs.json");
  async function deploy(cwd) {
    await emulator.deploy([`--outputs-file=${outputsFile}`], cwd);
    await emulator.relaxAccess();
    return JSON.parse(readFileSync(outputsFile, "utf8")).Drover;
  }
  await emulator.bootstrap();
  const outputs = await deploy(release);
  const releasedTemplate = join(fleet.folder, "released.json");
  cpSync(join(emulator.assembly, "Drover.template.json"), releasedTemplate);
  await fleet.ok("connect", "--stack", "Drover");
  // The release leaves the API's port out of a token, as AWS has no other than 443.
  const { token } = await fleet.ok("token", "create", "--uses", "2");
  const withPort = encodeToken({ ...decodeToken(token), url: outputs.DroverApiUrl });
  async function enroll(name) {
    const result = await fleet.agent("enroll", "--state", fleet.stateOf(name), "--name", name, "--token", withPort);
    expect(result.exitCode, result.stderr).toBe(0);
    await fleet.startAgent(name);
  }
  await enroll("gw-1");
  await fleet.applyNoWait(deployment("d", { a: service() }));
  await expect.poll(fleet.runs, { interval: 1000 }).toMatchObject({ "gw-1/a": { state: "running" } });
  const runs = await fleet.runs();

  expect(await deploy(".")).toMatchObject(outputs);
  // An emulator does not know which changes make CloudFormation replace a resource. The CDK's diff does.
  const diff = await emulator.cdk([
    "diff",
    `--app=${emulator.assembly}`,
    `--template=${releasedTemplate}`,
    "--no-color",
  ]);
  const changes = diff.split("\n").filter((line) => /^\[[-~]\]/.test(line) && stateful.test(line));
  expect(changes).toContainEqual(expect.stringContaining("AWS::DynamoDB::Table"));
  expect(changes.filter((line) => /^\[-\]|replace/.test(line))).toEqual([]);

  // The context and the token are the release's, and so are the first gateway's agent and its name with a colon.
  fleet.programs = builtProgram;
  await fleet.ok("resync");
  await enroll("gw-2");
  await fleet.inSync();
  expect(await fleet.apply(deployment("e", { b: service() }))).toMatchObject({ counts: { done: 2 } });
  expect(await fleet.runs()).toMatchObject(runs);
  const clientIdOf = (name) => JSON.parse(readFileSync(join(fleet.stateOf(name), "identity.json"))).body.clientId;
  expect(["gw-1", "gw-2"].map(clientIdOf)).toEqual(["Drover:gw-1", "Drover_gw-2"]);
});
