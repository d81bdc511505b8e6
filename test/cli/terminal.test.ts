import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { execa } from "execa";
import { beforeAll, expect, test } from "vitest";
import { parse } from "yaml";
import { builtProgram, runProgram } from "../support/cli.ts";
import { deployment, deviceDocument } from "../support/documents.ts";

const folder = mkdtempSync(join(tmpdir(), "drover-terminal-"));
const env = { XDG_CONFIG_HOME: folder, DROVER_CONTEXT: join(folder, "data/context.json"), NO_COLOR: undefined };
const drover = (line, input) => runProgram("drover", line.split(" "), { env, input });
const apply = (...documents) => drover("apply -f - --no-wait", JSON.stringify(documents));

async function onTerminal(columns, line, program = "drover") {
  const command = `stty cols ${columns} rows 24; '${process.execPath}' '${builtProgram(program)}' ${line}`;
  const options = { env: { ...env, TERM: "xterm" }, reject: false, stdin: "ignore" };
  return (await execa("script", ["-qec", command, "/dev/null"], options)).stdout.replaceAll("\r", "");
}

beforeAll(async () => {
  const local = execa(process.execPath, [builtProgram("drover"), "local", "--data", join(folder, "data")], {
    env,
    reject: false,
  });
  await once(local.stdout, "data");
  expect((await drover("get devices")).stderr).toContain("drover token create");
  const properties = { note: "\u001b]0;title\u0007\u001b[31mred", eightBit: "\u009b2J" };
  await apply(deviceDocument("gw-1", { properties }), deployment("shop", { api: { image: "r.test/api" } }));
  return async () => {
    local.kill();
    await local;
    rmSync(folder, { recursive: true });
  };
}, 60_000);

test("a watch ends once its reader has gone", async () => {
  const watch = execa(process.execPath, [builtProgram("drover"), "get", "devices", "-w"], { env, timeout: 20_000 });
  await once(watch.stdout, "data");
  watch.stdout.destroy();
  await drover("set gw-1 turn=1 --no-wait");
  expect(await watch).toMatchObject({ exitCode: 0, stderr: "" });
});

test("a terminal gets no color, and no escape sequence from a value", async () => {
  for (const line of [
    "get devices",
    "describe device gw-1",
    "get devices -o yaml",
    "get devices -o json",
    "history",
    "--help",
  ])
    expect(await onTerminal(200, line), line).not.toMatch(/[^\P{Cc}\n]/u);
  const yaml = parse((await drover("get devices -o yaml")).stdout);
  expect([yaml[0].properties.eightBit, yaml]).toEqual(["\u009b2J", (await drover("get devices -o json")).json]);
  expect(await onTerminal(200, "get devices")).toContain("\\u001b[31mred");
});

test.each([
  ["drover", "--help"],
  ["drover", "apply --help"],
  ["drover-agent", "install --help"],
])("%s %s fits 44 columns, but for its examples", async (program, line) => {
  const [help] = (await onTerminal(44, line, program)).split("\nExample");
  expect(help).toContain("--help");
  expect(help.split("\n").filter(({ length }) => length > 44)).toEqual([]);
});

test.each([
  ["get device gw-2", '"drover get devices" lists them'],
  ["delete deployment nothing", '"drover get deployments" lists them'],
  ["delete deployment shob", 'did you mean "shop"?'],
  ["delete drainrule nothing", '"drover get drainrules" lists them'],
  ["secret delete nothing", '"drover secret list" lists them'],
  ["stop gw-1 nothing", '"drover why gw-1 nothing" says why'],
  ["logs gw-1 nothing", '"drover why gw-1 nothing" says why'],
  ["rollout status shop", "only a deployment with a rollout field has one"],
  ["rollout pause shop", "only a deployment with a rollout field has one"],
  ["rollback shop --to 1000", '"drover history" lists them'],
  ["get devices --context nowhere.json", '"drover connect" or "drover local" makes one'],
])("the error of %s says what to do next", async (line, hint) => {
  expect(await drover(line)).toMatchObject({ stdout: "", stderr: expect.stringContaining(hint) });
});
