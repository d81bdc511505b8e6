import { createHash, randomBytes } from "node:crypto";
import { once } from "node:events";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { expect, onTestFinished, test } from "vitest";
import { connectToBroker } from "../../cli/remote/broker-link.ts";
import { builtProgram, runProgram } from "../support/cli.ts";
import { deployment } from "../support/documents.ts";
import { slowTest } from "../support/tiers.ts";
import { idle, script, startFleet } from "./support/fleet.ts";
import { droverInPty } from "./support/pty.ts";
import { startSessionProxy } from "./support/session-proxy.ts";
import { startTcpProxy } from "./support/tcp-proxy.ts";

async function withApp(app = script(idle), options = {}) {
  const fleet = await startFleet(["gw-1"], options);
  await fleet.apply(deployment("d", { app }));
  return fleet;
}

function start(env, ...args) {
  const child = execa(process.execPath, [builtProgram("drover"), ...args], { env, reject: false });
  onTestFinished(() => void child.kill("SIGKILL"));
  return Object.assign(child, { firstOutput: once(child.stdout, "data").then(String) });
}

const isRunning = async (line) => (await execa("pgrep", ["-xf", line], { reject: false })).exitCode === 0;
const sha256 = (data) => createHash("sha256").update(data).digest("hex");

test("exec and shell pass on words, streams and exit codes, and each is in the history", async () => {
  const fleet = await withApp();
  const command = ["sh", "-c", 'echo "$1"; echo oops >&2; exit 7', "-", "$(id) 'a' -o"];
  for (const target of [
    ["exec", "gw-1", "app"],
    ["shell", "gw-1"],
  ])
    expect(await fleet.drover(...target, "--", ...command)).toEqual({
      exitCode: 7,
      stdout: "$(id) 'a' -o",
      stderr: "oops",
    });
  const piped = await runProgram("drover", "exec -i gw-1 app -- wc -c".split(" "), { env: fleet.env, input: "12345" });
  expect(piped).toMatchObject({ exitCode: 0, stdout: "5" });
  expect(await fleet.drover("shell", "gw-1", "--", "no-such-program")).toMatchObject({ exitCode: 127 });
  expect(await fleet.drover("exec", "gw-1", "apq", "--", "true")).toMatchObject({
    exitCode: 125,
    stderr: expect.stringContaining('"app"'),
  });

  const sessions = await fleet.ok("history", "--sessions", "--limit", "2");
  expect(sessions).toMatchObject([
    { type: "shell", device: "gw-1" },
    { workload: "app", command: ["wc", "-c"] },
  ]);
  expect((await fleet.drover("history")).stdout).toContain("exec gw-1 app -- wc -c");
  expect((await fleet.ok("history"))[0].sessions).toHaveLength(4);

  await fleet.agent("enroll", "--state", fleet.stateOf("gw-1"), "--no-remote-access");
  expect(await fleet.drover("shell", "gw-1", "--", "true")).toMatchObject({
    exitCode: 125,
    stderr: expect.stringContaining("--no-remote-access"),
  });
  expect((await fleet.agent("status", "--state", fleet.stateOf("gw-1"))).stdout).toContain("--no-remote-access");
});

test.for(["exec -it gw-1 app -- sh", "shell -it gw-1 -- busybox sh"])(
  "a terminal has its size, resizes, Ctrl-C and an editor: %s",
  async (line) => {
    const fleet = await withApp();
    const file = line.startsWith("exec") ? "/note" : join(fleet.folder, "note");
    const pty = droverInPty(fleet, line);
    await pty.sees("# ");
    pty.type("stty size\r");
    await pty.sees("30 100");
    await pty.resize(41, 133);
    pty.type("until stty size | grep 133; do sleep 0.1; done\r");
    await pty.sees("41 133");
    pty.type("sh -c 'echo sleep$((1+1)); exec sleep 999'\r");
    await pty.sees("sleep2");
    pty.type("\x03");
    await pty.sees("# ");
    pty.type(`busybox vi ${file}\r`);
    await pty.sees("1/1");
    pty.type("itwenty-three\x1b");
    await pty.sees(`- ${file} [Modified]`);
    pty.type(":wq\r");
    await pty.sees("# ");
    pty.type(`exit $(wc -c <${file})\r`);
    expect((await pty.ended).exitCode).toBe(13);
  },
);

slowTest("a container's terminal gets the last of several sizes that its monitor reads at once", async () => {
  const fleet = await withApp();
  const pty = droverInPty(fleet, "exec -it gw-1 app -- sh");
  await pty.sees("# ");
  pty.type("echo waiting$((1+1)); until stty size | grep 133; do sleep 0.1; done\r");
  await pty.sees("waiting2");
  const { id } = (await fleet.containers())["gw-1/app"];
  const find = async (pattern) => Number((await execa("pgrep", ["-nf", pattern])).stdout);
  const [monitor, podman] = [await find(`^[^ ]*conmon .*${id}`), await find(`^[^ ]*podman .*exec --detach.*${id}`)];
  process.kill(monitor, "SIGSTOP");
  try {
    for (const [rows, columns] of [
      [35, 90],
      [41, 133],
    ]) {
      await pty.resize(rows, columns);
      const sizeOnHost = async () => (await execa("stty", ["-F", `/proc/${podman}/fd/0`, "size"])).stdout;
      await expect.poll(sizeOnHost, { interval: 50 }).toBe(`${rows} ${columns}`);
    }
  } finally {
    process.kill(monitor, "SIGCONT");
  }
  await pty.sees("41 133");
});

slowTest("a command ends when the operator goes away, and a session ends when the agent stops", async () => {
  const fleet = await withApp();
  for (const target of [
    ["exec", "gw-1", "app"],
    ["shell", "gw-1"],
  ]) {
    const line = `sleep 7${process.pid}`;
    const cli = start(fleet.env, ...target, "--", "sh", "-c", `echo up; ${line}; true`);
    await expect.poll(() => isRunning(line)).toBe(true);
    cli.kill("SIGHUP");
    await expect.poll(() => isRunning(line), { timeout: 20_000 }).toBe(false);
  }
  const cli = start(fleet.env, "exec", "gw-1", "app", "--", "sh", "-c", "echo up; sleep 999");
  await cli.firstOutput;
  await fleet.kill("gw-1", "SIGTERM");
  expect(await cli).toMatchObject({ exitCode: 125, stderr: expect.stringContaining("closed the session") });
  await expect.poll(() => fleet.drover("top", "gw-1")).toMatchObject({ exitCode: 4, stderr: "error: gw-1 is offline" });
});

slowTest("the commands of an agent that was killed are ended by the next one", async () => {
  const fleet = await withApp();
  const lines = [`sleep 4${process.pid}`, `sleep 5${process.pid}`];
  start(fleet.env, "exec", "gw-1", "app", "--", ...lines[0].split(" "));
  start(fleet.env, "shell", "gw-1", "--", ...lines[1].split(" "));
  const running = () => Promise.all(lines.map(isRunning));
  await expect.poll(running).toEqual([true, true]);
  await expect.poll(() => readdirSync(join(fleet.stateOf("gw-1"), "sessions"))).toHaveLength(2);
  await fleet.kill("gw-1");
  await fleet.startAgent("gw-1");
  await expect.poll(running).toEqual([false, false]);
});

slowTest("a command ends also if the CLI is killed", async () => {
  const fleet = await withApp();
  const line = `sleep 8${process.pid}`;
  const cli = start(fleet.env, "exec", "gw-1", "app", "--", ...line.split(" "));
  await expect.poll(() => isRunning(line)).toBe(true);
  cli.kill("SIGKILL");
  await expect.poll(() => isRunning(line), { timeout: 120_000 }).toBe(false);
});

slowTest(
  "10 MB pass intact and unreadable while frames are lost, repeated and reordered, and both links are cut",
  async () => {
    const fleet = await withApp();
    await fleet.kill("gw-1", "SIGTERM");
    const identity = JSON.parse(readFileSync(join(fleet.stateOf("gw-1"), "identity.json"), "utf8")).body;
    const uplink = await startTcpProxy(identity.broker.port);
    fleet.editIdentity("gw-1", (body) => ({ ...body, broker: { ...body.broker, port: uplink.port } }));
    await fleet.startAgent("gw-1");
    await fleet.settled();

    const proxy = await startSessionProxy(fleet);
    let [frames, readable] = [0, 0];
    proxy.deliver = (send, frame) => {
      if (frame.includes("plain words")) readable++;
      if (++frames === 300) proxy.cut();
      if (frames === 600) uplink.cutOneEnd()();
      if (frames % 7 === 0) setTimeout(send, 120);
      else if (frames % 13 !== 0) send();
      if (frames % 11 === 0) send();
    };
    const input = Buffer.concat(
      Array.from({ length: 1000 }, () => Buffer.concat([Buffer.from("plain words"), randomBytes(9989)])),
    );
    const result = await runProgram("drover", "exec -i gw-1 app -- sha256sum".split(" "), { env: proxy.env, input });
    expect(result).toEqual({ exitCode: 0, stdout: `${sha256(input)}  -`, stderr: "" });
    expect([frames > 600, readable]).toEqual([true, 0]);
  },
);

slowTest("a forwarded port reaches a container's loopback, across its restart, and the host", async () => {
  const serve = "mkdir /www; head -c 300000 /dev/urandom >/www/a; exec httpd -f -p 127.0.0.1:80 -h /www";
  const fleet = await withApp(script(serve, { networks: ["none"], stopTimeout: "0s" }));
  const portsOf = async (cli) => (await cli.firstOutput).match(/(?<=^ready.*127\.0\.0\.1:)\d+/g);
  const [open, closed] = await portsOf(start(fleet.env, "port-forward", "gw-1", "app", "0:80", "0:81"));
  const download = async () => sha256(Buffer.from(await (await fetch(`http://127.0.0.1:${open}/a`)).arrayBuffer()));
  const expected = async () =>
    (await fleet.drover("exec", "gw-1", "app", "--", "sha256sum", "/www/a")).stdout.slice(0, 64);
  await expect.poll(download).toBeDefined();
  expect(await Promise.all([download(), download(), download()])).toEqual(Array(3).fill(await expected()));
  await expect(fetch(`http://127.0.0.1:${closed}`)).rejects.toThrow();
  await fleet.ok("restart", "gw-1", "app");
  expect(await download()).toBe(await expected());

  const [registry] = await portsOf(start(fleet.env, "port-forward", "gw-1", `0:${fleet.registry.port}`));
  expect((await fetch(`http://127.0.0.1:${registry}/v2/`)).status).toBe(200);
  expect(await fleet.drover("port-forward", "gw-1", `${registry}:22`)).toMatchObject({
    exitCode: 2,
    stderr: expect.stringContaining("in use"),
  });
});

slowTest("logs of now and of the container before, top and doctor", async () => {
  const saying = (word) => script(`trap 'echo bye ${word}; exit' TERM; echo hello ${word}; sleep 9999 & wait`);
  const fleet = await withApp(saying("one"));
  const logs = async (...flags) => (await fleet.drover("logs", "gw-1", "app", ...flags)).stdout;
  expect(await fleet.drover("logs", "gw-1", "app", "--previous")).toMatchObject({
    exitCode: 1,
    stderr: expect.stringContaining("no earlier container"),
  });
  await fleet.apply(deployment("d", { app: saying("two") }));
  expect(await logs("--timestamps", "--since", "1h")).toMatch(/^20\S+ hello two$/);
  expect(await logs("--since", "1ms")).toBe("");
  expect(await logs("--previous")).toBe("hello one\nbye one");
  await fleet.ok("rollback", "d", "--settle", "0s");
  expect(await logs("--previous", "--tail", "1", "--timestamps")).toMatch(/^20\S+ bye two$/);

  const usage = await fleet.ok("top", "gw-1");
  expect(Object.keys(usage)).toEqual(["uptime", "load", "memory", "disks", "addresses", "workloads"]);
  expect(usage.workloads).toMatchObject([
    { workload: "app", state: "running", memory: expect.toSatisfy((bytes) => bytes > 0) },
  ]);
  expect(usage.disks.map(({ path }) => path)).toContain("/");
  expect(await fleet.ok("doctor", "gw-1")).toEqual(
    (await fleet.agent("doctor", "--state", fleet.stateOf("gw-1"), "-o", "json")).json.map(({ check, ok }) =>
      expect.objectContaining({ check, ok }),
    ),
  );
});

test("each role gets as far as it may, and a refusal names the role that is needed", async () => {
  const fleet = await startFleet(["gw-1"], { fresh: true });
  await fleet.apply(
    deployment("d", { app: script(`echo hi; ${idle}`), wide: script(idle, { volumes: [`${fleet.folder}:/host`] }) }),
  );
  const as = async (role) => {
    const path = join(fleet.folder, `${role}.json`);
    writeFileSync(path, (await fleet.drover("user", "add", `${role}-1`, "--role", role)).stdout);
    return (line) => fleet.drover("--context", path, ...line.split(" "));
  };
  const [viewer, support] = [await as("viewer"), await as("support")];
  const needs = (role) => ({ exitCode: 5, stderr: expect.stringContaining(`needs the role ${role}`) });
  expect(await viewer("logs gw-1 app")).toMatchObject({ stdout: "hi" });
  expect(await viewer("exec gw-1 app -- true")).toMatchObject(needs("support"));
  expect(await viewer("restart gw-1 app")).toMatchObject(needs("support"));
  expect(await support("exec gw-1 app -- true")).toMatchObject({ exitCode: 0 });
  expect(await support("restart gw-1 app --settle 0s")).toMatchObject({ exitCode: 0 });
  for (const line of ["exec gw-1 wide -- true", "shell gw-1 -- true", "port-forward gw-1 0:22", "set gw-1 a=b"])
    expect(await support(line), line).toMatchObject(needs("operator"));
  expect((await fleet.ok("history"))[0].by).toBe("user:support-1");
  await fleet.ok("user", "remove", "support-1");
  expect(await support("get devices")).toMatchObject({ exitCode: 5 });
  expect(await fleet.ok("user", "list")).toMatchObject([{ name: "viewer-1", role: "viewer" }]);
});

slowTest("a session's rights open no other session or device", async () => {
  const fleet = await startFleet(["gw-1", "gw-2"]);
  await fleet.inSync();
  const client = await fleet.client();
  const grant = (device) =>
    client.call("sessions", { device, action: { type: "top" }, secret: randomBytes(32).toString("base64") });
  const [own, sibling, other] = await Promise.all(["gw-1", "gw-1", "gw-2"].map(grant));
  const connect = (changes, topics) =>
    connectToBroker(client.transport, { ...own, ...changes, topics: { ...own.topics, ...topics } }, () => {});
  (await connect()).close();
  const deviceTopic = (name) => own.topics.input.replace(/session.*/, name);
  for (const output of [sibling.topics.output, other.topics.output, own.topics.input, deviceTopic("target"), "#"])
    await expect(connect({}, { output }), output).rejects.toThrow("cannot be reached");
  for (const clientId of [sibling.clientId, own.topics.input.split("/")[1]])
    await expect(connect({ clientId })).rejects.toThrow("cannot be reached");
  for (const input of [
    sibling.topics.input,
    other.topics.input,
    own.topics.output,
    deviceTopic("target"),
    deviceTopic("report"),
  ]) {
    const link = await connect({}, { input });
    link.publish(Buffer.from("{}"));
    await link.closed;
  }
});
