import fc from "fast-check";
import { expect, test, vi } from "vitest";
import { classifyWorkload } from "../../core/protocol/condition.ts";
import { encodeReport } from "../../core/protocol/encode.ts";
import { WorkloadReport } from "../../core/protocol/status.ts";
import { limits } from "../../core/util/limits.ts";
import { MaskedTail } from "../../device-agent/workloads/evidence/masked-tail.ts";
import { steppedAgent, workload } from "./stepped-agent.ts";

function tailOf(secrets, ...chunks) {
  const tail = new MaskedTail(secrets.map((secret) => Buffer.from(secret)));
  for (const chunk of chunks) tail.push(Buffer.from(chunk));
  return tail.text();
}

test.each([
  ["a secret in two chunks", ["hunter2"], ["key=hun", "ter2\n"], "key=***"],
  ["a secret that is printed without its final newline", ["hunter2\n"], ["hunter2 was refused"], "*** was refused"],
  ["overlapping secrets", ["abcdef", "defghi"], ["<abcdefghi>"], "<***>"],
  ["the lines of a secret", ["{\nfirst\nsecond\n}"], ["app: second\r\napp: first {}"], "app: ***\r\napp: *** {}"],
  ["a secret in JSON", ['a"b'], ['{"key":"a\\"b"}'], '{"key":"***"}'],
  ["a binary secret", [[0xff, 0x41, 0xfe]], [[0x3c, 0xff, 0x41, 0xfe, 0x3e]], "<***>"],
  ["an empty secret", [""], ["text"], "text"],
])("masking handles %s", (_, secrets, chunks, expected) => {
  expect(tailOf(secrets, ...chunks)).toBe(expected);
});

test("no part of a secret is left, wherever the output is cut", () => {
  const property = fc.property(fc.integer({ min: 1, max: 12_000 }), fc.nat(3000), (length, padding) => {
    const secret = `${"S".repeat(length)}E`;
    const text = tailOf([secret], ...Array(4).fill(`.${secret}`), ".".repeat(padding));
    expect(text).toMatch(/^[.*]+$/);
    expect(text.length).toBeLessThanOrEqual(limits.failureTextLength);
  });
  fc.assert(property, { numRuns: 50 });
});

test("only the last 20 lines are kept", () => {
  const lines = Array.from({ length: 50 }, (_, i) => `line ${i}\n`);
  expect(tailOf([], ...lines)).toBe(lines.slice(30).join("").trim());
});

const printing = (text, ms = 500) =>
  vi.fn(async (_container, _until, onOutput) => {
    await new Promise((resolve) => setTimeout(resolve, ms));
    onOutput(Buffer.from(text));
  });
const firstFailed = ({ reports }) =>
  reports.flatMap(({ workloads }) => workloads).find((row) => classifyWorkload(row, true).type === "Failed");
const healthcheck = { command: ["check"], interval: 0, retries: 1 };

test.each([
  ["a crash loop", { image: "r.test/crash:1" }, { exitCode: 1 }],
  ["a failed job", { image: "r.test/badjob:1", restart: "no" }, { exitCode: 3 }],
  ["a failed check", { image: "r.test/sick:1", healthcheck }, { checkOutput: "the check exited with code 1" }],
  ["a failed check without a restart", { image: "r.test/sick:1", healthcheck, restart: "no" }, {}],
])("the first report of %s has its evidence", async (_, inputs, fields) => {
  const device = steppedAgent(() => ({ readLastLogs: printing("no database", 2000) }));
  await device.apply([workload("a", { inputs })]);
  await device.pass(5000);
  expect(firstFailed(device).lastFailure).toMatchObject({ hash: "h1", logs: "no database", ...fields });
});

test("a failure is reported without its logs if podman is slow, and they follow", async () => {
  const device = steppedAgent(() => ({ readLastLogs: printing("late", 10_000) }));
  await device.apply([workload("a", { inputs: { image: "r.test/crash:1" } })]);
  await device.pass(4000);
  expect(firstFailed(device).lastFailure).toEqual({ at: expect.any(Number), hash: "h1", exitCode: 1 });
  await device.pass(6000);
  expect(device.reports.at(-1).workloads[0].lastFailure.logs).toBe("late");
});

test("a fast loop reads its logs twice a minute at most, and its evidence outlives a rollback", async () => {
  const readLastLogs = printing("no database");
  const device = steppedAgent(() => ({ readLastLogs }));
  await device.apply([workload("a", { hash: "h2", inputs: { image: "r.test/crash:1" } })]);
  await device.pass(55_000);
  expect(readLastLogs).toHaveBeenCalledTimes(2);
  readLastLogs.mockRejectedValue(new Error("no such container"));
  await device.apply([workload("a")]);
  await device.pass(60_000);
  expect(device.row()).toMatchObject({ state: "running", lastFailure: { hash: "h2", logs: "no database" } });
});

const withSecret = (version, inputs) => [
  [workload("a", { hash: version, inputs: { env: { KEY: { secret: "key", version } }, ...inputs } })],
  { secrets: { [version]: btoa(`value-${version}`) } },
];

test("an old container's secret is masked after a rotation, and its logs are withheld once that is unknown", async () => {
  const device = steppedAgent(() => ({ readLastLogs: printing("value-v1 value-v2") }));
  await device.apply(...withSecret("v1"));
  await device.apply(...withSecret("v2", { image: "r.test/missing:1" }));
  device.exit(7);
  await device.pass(1000);
  expect(device.row().lastFailure).toMatchObject({ hash: "v1", exitCode: 7, logs: "*** ***" });
  await device.restart();
  expect(device.row().lastFailure).toMatchObject({ hash: "v1", exitCode: 7, logs: undefined });
});

test("a secret in the output of a check is masked in the reason and in the evidence", async () => {
  const check = async (_container, _command, _timeout, onOutput) => {
    onOutput(Buffer.from("login value-v1\nrefused\n"));
    return "the check exited with code 1";
  };
  const device = steppedAgent(() => ({ check }));
  await device.apply(...withSecret("v1", { healthcheck, restart: "no" }));
  expect(device.row()).toMatchObject({
    reason: "not healthy: the check exited with code 1: login *** refused",
    lastFailure: { checkOutput: "login ***\nrefused" },
  });
});

test.each([
  ["r.test/app:1", "x", true],
  [`r.test/${"app".repeat(80)}:1`, "\u0001", false],
])("a report of 200 failing workloads fits one message, with the latest evidence %#", (image, letter, hasImages) => {
  const [hash, text] = ["h".repeat(32), letter.repeat(limits.failureTextLength)];
  const workloads = Array.from({ length: 200 }, (_, i) => ({
    ...{ name: `${i}`.padEnd(63, "x"), hash, digest: `sha256:${"0".repeat(64)}`, state: "retrying" },
    ...{ reason: "exited with code 1", exit: "exited with code 1", reasonCode: "CrashLoopBackOff" },
    ...{ failures: 99, restarts: 99, runningImage: image, startedAt: Date.now(), exitedAt: Date.now() },
    lastFailure: { at: -i, hash, exitCode: 1, logs: text, checkOutput: text },
  }));
  const payload = encodeReport({ workloads });
  expect(Buffer.byteLength(payload)).toBeLessThanOrEqual(limits.messageBytes);
  const rows = JSON.parse(payload).workloads.map((row) => WorkloadReport.parse(row));
  expect(rows.flatMap(({ lastFailure }, i) => (lastFailure?.logs.length >= 500 ? [i] : []))).toEqual([0, 1, 2, 3, 4]);
  expect(rows[0].runningImage === image).toBe(hasImages);
});
