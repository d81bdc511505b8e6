import { readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { connectAsync } from "mqtt";
import { expect, test } from "vitest";
import { deployment, deviceDocument } from "../support/documents.ts";
import { slowTest } from "../support/tiers.ts";
import { startFakeFleet } from "./support/fake-fleet.ts";
import { service, startFleet } from "./support/fleet.ts";

const names = async (fleet) => (await fleet.ok("get", "deployments")).map(({ name }) => name);

slowTest("twenty concurrent applies all land", async () => {
  const fleet = await startFakeFleet();
  const wanted = Array.from({ length: 20 }, (_, i) => `d${String(i).padStart(2, "0")}`);
  const results = await Promise.all(wanted.map((name) => fleet.apply(deployment(name, { [name]: service() }))));
  expect(new Set(results.map(({ change }) => change)).size).toBe(20);
  expect(await names(fleet)).toEqual(wanted);
  expect(Object.values(await fleet.runs()).map(({ state }) => state)).toEqual(wanted.map(() => "running"));
});

test("an apply with one bad document changes nothing, and neither does one that a guard refuses", async () => {
  const fleet = await startFakeFleet();
  const good = deployment("good", { a: service() });
  const bad = await fleet.drover("apply", "-f", fleet.file(good, deployment("bad", { b: { imag: "x" } })));
  expect(bad.stderr).toMatch(/1\.yaml:\d+: workloads\.b\.imag: unknown key.*"image"/);
  expect([bad.exitCode, await names(fleet)]).toEqual([2, []]);

  const { change } = await fleet.apply(good);
  const typo = fleet.file(deployment("good", { a: service() }, { where: "site == berlni" }));
  const refused = await fleet.drover("apply", "-f", typo);
  expect([refused.exitCode, refused.stderr]).toEqual([2, expect.stringContaining("--allow-empty")]);
  expect(await fleet.apply(good)).toMatchObject({ change, stored: false, counts: { done: 1 } });
  expect(await fleet.asPlanned("apply", "-f", typo, "--allow-empty")).toEqual(["remove gw-1/a"]);
});

test("killed with SIGKILL amid applies, it has lost nothing that it acknowledged", async () => {
  const fleet = await startFleet([]);
  const context = readFileSync(fleet.env.DROVER_CONTEXT, "utf8");
  const { token } = await fleet.ok("token", "create");
  const applies = Array.from({ length: 6 }, async (_, i) => {
    const { exitCode } = await fleet.drover("apply", "--no-wait", "-f", fleet.file(deployment(`d${i}`, {})));
    return exitCode === 0 ? `d${i}` : [];
  });
  await Promise.race(applies);
  await fleet.kill("local");
  await fleet.startControlPlane();
  const acknowledged = (await Promise.all(applies)).flat();

  expect(acknowledged).not.toEqual([]);
  expect(await names(fleet)).toEqual(expect.arrayContaining(acknowledged));
  expect(readFileSync(fleet.env.DROVER_CONTEXT, "utf8")).toBe(context);
  expect((await fleet.agent("enroll", "--state", fleet.stateOf("a"), "--name", "a", "--token", token)).exitCode).toBe(
    0,
  );
});

slowTest("a device that died while the control plane was down turns offline", async () => {
  const fleet = await startFakeFleet(["gw-1", "gw-2"]);
  await fleet.inSync();
  await fleet.kill("local");
  await fleet.kill("gw-2");
  await fleet.startControlPlane();
  await expect.poll(() => fleet.ok("get", "devices")).toMatchObject([{ online: true }, { online: false }]);
});

test("the deployments that it prints can be applied again, and change nothing", async () => {
  const fleet = await startFleet([]);
  const env = { A: "007", B: "no", C: "two\nlines", D: "" };
  await fleet.applyNoWait(deployment("d", { a: service({ env, restart: "no", ports: ["22:22"] }) }));
  const { stdout } = await fleet.drover("get", "deployments", "-o", "yaml");
  expect(await fleet.applyNoWait(stdout)).toMatchObject({ stored: false });
});

test("get, describe and match show the fleet, and print no control character of a user's", async () => {
  const fleet = await startFakeFleet();
  await fleet.apply(deviceDocument("gw-2", { properties: { site: "lisbon" } }), deployment("d", { a: service() }));
  await fleet.ok("set", "gw-1", "site=berlin", "rack=007", "floor=4", "note=\u001b[2Jgone");
  const [device] = await fleet.ok("get", "devices", "--where", "site == berlin");
  expect(device).toMatchObject({
    name: "gw-1",
    online: true,
    properties: { rack: "007", floor: 4, "drover.os": "linux" },
  });
  expect((await fleet.ok("match", "site != berlin")).map(({ name }) => name)).toEqual(["gw-2"]);
  expect(await fleet.ok("get", "workloads", "--device", "gw-2")).toMatchObject([{ deployment: "d", state: "pending" }]);
  for (const command of ["get devices", "describe device gw-1", "describe deployment d"]) {
    const { stdout } = await fleet.drover(...command.split(" "));
    expect(stdout).toContain("gw-1");
    expect(stdout).not.toContain("\u001b");
  }
});

test("wrong credentials and a control plane that is down exit 5", async () => {
  const fleet = await startFleet([]);
  expect(statSync(fleet.env.DROVER_CONTEXT).mode & 0o777).toBe(0o600);
  const forged = join(fleet.folder, "forged.json");
  writeFileSync(forged, JSON.stringify({ ...JSON.parse(readFileSync(fleet.env.DROVER_CONTEXT)), token: "guess" }));
  expect((await fleet.drover("get", "devices", "--context", forged)).exitCode).toBe(5);
  expect((await fleet.drover("local", "--data", fleet.data)).stderr).toContain("running already");
  await fleet.kill("local");
  expect((await fleet.drover("get", "devices")).exitCode).toBe(5);
});

test("enrolling again does nothing, a token runs out, and one state directory has one agent", async () => {
  const fleet = await startFleet();
  const { token } = await fleet.ok("token", "create", "--property", "site=berlin");
  const enroll = (name) => fleet.agent("enroll", "--state", fleet.stateOf(name), "--name", name, "--token", token);
  expect(await enroll("gw-1")).toMatchObject({ exitCode: 0, stdout: "already enrolled as gw-1" });
  expect(await enroll("gw-2")).toMatchObject({ exitCode: 0 });
  expect(await enroll("gw-3")).toMatchObject({ exitCode: 5, stderr: expect.stringContaining("used up") });
  expect(await fleet.ok("match", "site == berlin")).toMatchObject([{ name: "gw-2" }]);
  expect(await fleet.agent("run", "--state", fleet.stateOf("gw-1"))).toMatchObject({ exitCode: 2 });
});

test("a certificate is good for its own name and topics only", async () => {
  const fleet = await startFleet([]);
  await fleet.enroll("gw-1");
  await fleet.enroll("gw-2");
  const [ours, theirs] = ["gw-1", "gw-2"].map(
    (device) => JSON.parse(readFileSync(join(fleet.stateOf(device), "identity.json"))).body,
  );
  const connect = (clientId) =>
    connectAsync({
      protocol: "mqtts",
      ...ours.broker,
      key: ours.privateKey,
      cert: ours.certificate,
      clientId,
      reconnectPeriod: 0,
    });

  await expect(connect(theirs.clientId)).rejects.toThrow("Not authorized");
  for (const trespass of [
    (client) => client.subscribe(theirs.topics.target, () => {}),
    (client) => client.publish(theirs.topics.report, "{}"),
    (client) => client.publish(ours.topics.target, "{}"),
  ]) {
    const client = await connect(ours.clientId);
    await client.subscribeAsync(ours.topics.target);
    trespass(client);
    await expect.poll(() => client.connected).toBe(false);
  }
});

slowTest("with --listen it serves gateways on that address, and only there", async () => {
  const fleet = await startFleet([], { fresh: true });
  await fleet.kill("local");
  await fleet.startControlPlane("--listen", "127.0.0.2");
  await fleet.enroll("gw-1");
  await fleet.startAgent("gw-1", { until: "connected to 127.0.0.2" });
  expect(await fleet.ok("get", "devices")).toMatchObject([{ name: "gw-1" }]);
  const { url } = JSON.parse(readFileSync(fleet.env.DROVER_CONTEXT));
  await expect(fetch(url.replace("127.0.0.2", "127.0.0.1"))).rejects.toMatchObject({ cause: { code: "ECONNREFUSED" } });
});

test("a token is listed without its secret, and is useless once revoked", async () => {
  const fleet = await startFleet([], { fresh: true });
  const { token, ...listed } = await fleet.ok("token", "create", "--uses", "5");
  expect(await fleet.ok("token", "list")).toEqual([listed]);
  await fleet.ok("token", "revoke", token);
  expect(await fleet.ok("token", "list")).toEqual([]);
  expect(await fleet.agent("enroll", "--state", fleet.stateOf("a"), "--name", "a", "--token", token)).toMatchObject({
    exitCode: 5,
  });
});
