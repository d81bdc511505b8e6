import { expect, test, vi } from "vitest";
import { collectFindings } from "../../cli/change/findings.ts";
import { printPlan, summarizePlan } from "../../cli/output/plan-output.ts";
import { describeDocumentDiff } from "../../core/util/field-changes.ts";
import { deployment, deviceDocument } from "../support/documents.ts";
import { makeWorld } from "./world.ts";

const image = "r.test/app:1";
const applying = (...documents) => ({ type: "apply", documents });
const command = (command, workload) => ({ type: "command", device: "gw-1", workload, command });
const [drain, undrain] = ["drain", "undrain"].map((type) => ({ type, device: "gw-1" }));

async function plan(world, proposal) {
  const reply = await world.call("query/plan", { proposal });
  const { actions, restarts } = summarizePlan(reply);
  const write = vi.spyOn(process.stdout, "write").mockReturnValue(true);
  printPlan("table", reply, []);
  const [[text]] = write.mock.calls;
  write.mockRestore();
  const named = actions.map(({ action, workload }) => `${action} ${workload}`).sort();
  return { named, restarts, text, ...collectFindings(proposal, reply) };
}

/** One real agent, with a workload of each drain policy and one that an operator has stopped. */
async function mixedDevice() {
  const world = await makeWorld();
  await world.simulate(["gw-1"]);
  const job = { image, restart: "no", drain: "wait-exit" };
  await world.apply(deployment("d", { web: { image }, off: { image }, vpn: { image, drain: "keep" }, job }));
  await world.converge();
  await world.change(command("stop", "off"));
  await world.converge();
  const perform = async (proposal) => {
    const { operations } = world.simulated.get("gw-1");
    operations.length = 0;
    await world.change(proposal);
    await world.converge();
    return operations.toSorted();
  };
  return { world, perform };
}

test("the plans of a drain and an undrain name exactly the containers that stop and start", async () => {
  const { world, perform } = await mixedDevice();
  expect(await plan(world, drain)).toMatchObject({ named: ["stop web"], restarts: 1 });
  expect(await perform(drain)).toEqual(["stop web"]);
  expect((await plan(world, drain)).named).toEqual([]);

  const forced = await plan(world, { ...drain, forceAfterMs: 60_000 });
  expect(forced).toMatchObject({ named: ["stop job"], restarts: 1 });
  expect(forced.text).toContain("gw-1: stop job (a job, if it still runs after 60 s)");
  const deletion = { type: "delete", deployments: [], devices: ["gw-1"] };
  expect((await plan(world, deletion)).warnings).toEqual([]);
  expect((await plan(world, { ...deletion, forceAfterMs: 60_000 })).warnings).toEqual([
    "gw-1: the job job is running, and would be stopped after 60 s",
  ]);

  expect(await plan(world, undrain)).toMatchObject({ named: ["start web"], restarts: 0 });
  expect(await perform(undrain)).toEqual(["start web"]);
  expect(await plan(world, command("start", "off"))).toMatchObject({ named: ["start off"], restarts: 0 });
  expect(await plan(world, command("restart", "web"))).toMatchObject({ named: ["restart web"], restarts: 1 });
});

test("a start that a drain prevents is refused, and one that it allows is not", async () => {
  const { world, perform } = await mixedDevice();
  await perform({ ...drain, forceAfterMs: 600_000 });
  const refusal = { code: "DeviceDraining", message: expect.stringContaining("the drain of gw-1 prevents") };
  for (const verb of ["start", "restart"])
    await expect(world.change(command(verb, "web"))).rejects.toMatchObject(refusal);
  for (const workload of ["vpn", "job"]) expect((await plan(world, command("restart", workload))).refusals).toEqual([]);
  world.clock += 600_000;
  await expect(world.change(command("start", "job"))).rejects.toMatchObject(refusal);
});

test("a workload that has no container when the drain begins cannot be started, and starts when it ends", async () => {
  const world = await makeWorld();
  await world.online("gw-1");
  await world.apply(deployment("d", { vpn: { image, drain: "keep" } }));
  await world.change(drain);
  await world.drain();
  await world.acknowledge("gw-1", "stopped");
  await expect(world.change(command("start", "vpn"))).rejects.toMatchObject({ code: "DeviceDraining" });
  expect((await plan(world, undrain)).named).toEqual(["start vpn"]);
});

test("the plan and the history show edits that touch no container, with both values", async () => {
  const world = await makeWorld();
  const documents = (n, networks) => [
    deployment("d", { a: { image, networks } }, { all: true, priority: n }),
    { apiVersion: "drover/v1", kind: "DrainRule", name: "r", stopOrder: n },
    deviceDocument("gw-1", { properties: { rack: n } }),
  ];
  await world.apply(...documents(1, ["front"]));
  const edit = applying(...documents(2, ["back"]));
  const lines = [
    "priority 1 → 2",
    "workloads.a.networks.back (none) → {}",
    "workloads.a.networks.front {} → (none)",
    "stopOrder 1 → 2",
    "properties.rack 1 → 2",
  ];
  expect((await plan(world, edit)).text.match(/(?<=^ {2}).*/gm)).toEqual(lines);
  await world.change(edit);
  const [{ acts }] = await world.all("query/history");
  expect(acts.flatMap(({ diff }) => diff).sort()).toEqual(lines.sort());
});

test("a diff tells apart values that look alike, and hides a manifest that holds a Secret", () => {
  expect(describeDocumentDiff({ n: "4" }, { n: 4 })).toEqual(['n "4" → 4']);
  const long = (word) => ({ text: `${"x".repeat(200)} ${word} ${"y".repeat(200)}` });
  expect(describeDocumentDiff(long("cat"), long("dog"))[0]).toMatch(/cat.* → .*dog/);
  const pod = (password) => ({ workloads: { a: { kube: `kind: Secret\nstringData: {p: ${password}}` } } });
  expect(describeDocumentDiff(pod("old"), pod("new"))).toEqual([
    "workloads.a.kube changed (not shown, because it holds a Secret)",
  ]);
});

test("a plan names the agents that are too old to revert, or to remember a job in a rollback", async () => {
  const world = await makeWorld();
  await world.online("old", "new");
  await world.report("new", { capabilities: ["workloads", "drain", "updates"] });
  const release = (tag, rollout) => {
    const workloads = { web: { image: `r.test/web:${tag}` }, migrate: { image: `r.test/db:${tag}`, restart: "no" } };
    return deployment("d", workloads, { all: true, rollout });
  };
  for (const tag of [1, 2]) await world.apply(release(tag));
  expect((await plan(world, applying(release(3, {})))).warnings).toEqual([]);
  expect((await plan(world, applying(release(3, { confirmWithin: "10m" })))).warnings).toEqual([
    "old: its agent is too old for confirmWithin, so it cannot revert d by itself",
  ]);
  expect((await plan(world, { type: "rollback", deployment: "d" })).warnings).toEqual([
    expect.stringMatching(/^old: .*the job migrate even if that succeeded before/),
  ]);
});
