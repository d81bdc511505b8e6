import { readPlan } from "../../cli/client/read-plan.ts";
import { intervalMs, OverviewReader } from "../../cli/console-server/overview.ts";
import type { WaitTarget } from "../../core/api/schemas.ts";
import { print, timed } from "../measure.ts";
import { ModelCloud, type Usages } from "./model-cloud.ts";
import { ModelFleet } from "./model-fleet.ts";
import { collectGarbage } from "./model-heap.ts";
import { computeBill, computeCost } from "./prices.ts";
import {
  applying,
  awaitWorkloads,
  base,
  deployment,
  followRollout,
  privateRegistry,
  type Scene,
  startScene,
  submit,
} from "./scenarios.ts";
import { addUsage, type Usage } from "./usage.ts";

const count = (value: number): string => Math.round(value).toLocaleString("en");

function show(what: string, usage: Usage, note = ""): void {
  const { readUnits, writeUnits, calls, apiRequests, longestCpuMs } = usage;
  const figures = `${count(readUnits)} RU, ${count(writeUnits)} WU, ${count(calls)} calls, ${count(apiRequests)} API requests`;
  print(what, `${figures}, ${count(longestCpuMs)} ms, $${computeCost(usage).toFixed(4)}${note && `; ${note}`}`);
}

async function measurePlans(scene: Scene): Promise<void> {
  const { cloud, fleet } = scene;
  const [size, early] = [
    fleet.names.length,
    (tag: number) => applying(deployment("early", "ring == early", { probe: `registry.example/probe:${tag}` })),
  ];
  const k = size / 100;
  const selector = (await cloud.meter(() => readPlan(cloud.client, early(1)))).api;
  show(
    `plan a new selector, k = ${count(k)}`,
    selector,
    `${((selector.readUnits - k) / size).toFixed(3)} a device, plus k`,
  );
  await submit(scene, early(1));
  await fleet.settle();
  show(`plan an edit, k = ${count(k)}`, (await cloud.meter(() => readPlan(cloud.client, early(2)))).api);

  const [target, wait] = [await submit(scene, early(2)), { polls: 0 }];
  const { api } = await cloud.meter(async () => (wait.polls = await awaitWorkloads(scene, target)));
  show(`wait, k = ${count(k)}`, api, `${wait.polls} polls`);
  await fleet.wait(10_000);
  // The garbage of the model is not the plan's.
  await collectGarbage();
  let ms = 0;
  const wide = await cloud.meter(
    async () => (ms = await timed(() => readPlan(cloud.client, applying(base("registry.example/app:2"))))),
  );
  show(`plan an edit, k = ${count(size)}`, wide.api, `${(ms / 1000).toFixed(1)} s with the CLI`);
}

async function measureWideWait(scene: Scene): Promise<void> {
  const [target, wait] = [await submit(scene, applying(base("registry.example/app:2"))), { polls: 0 }];
  const { api, all } = await scene.cloud.meter(async () => (wait.polls = await awaitWorkloads(scene, target)));
  const k = scene.fleet.names.length;
  show(
    `wait, k = ${count(k)}`,
    api,
    `${((api.readUnits - 40 * wait.polls) / k).toFixed(2)} k, plus 40 a poll; requests up to ${count(api.largestRequestBytes)} bytes`,
  );
  show("  with the delivery and the reports", all);
  await scene.fleet.settle();
}

async function measureRollout(scene: Scene): Promise<Usage> {
  const { cloud } = scene;
  await scene.fleet.wait(120_000);
  const steps: { readUnits: number; reports: number }[] = [];
  cloud.onRolloutStep = ({ readUnits }, reports) => steps.push({ readUnits, reports: steps.length > 0 ? reports : 0 });
  const [began, rollout] = [cloud.now, { waves: [1, "10%", "100%"], soak: "8m" }];
  const started: { target?: WaitTarget } = {};
  const planned = await cloud.meter(
    async () => (started.target = await submit(scene, applying(base(`${privateRegistry}/app:3`, { rollout })))),
  );
  let ending = "";
  const followed: Usages = await cloud.meter(async () => {
    const view = await followRollout(scene, "base");
    ending = `${view?.state} in ${count((cloud.now - began) / 60_000)} minutes, and ${view?.failed.length} devices failed`;
    if (started.target) await awaitWorkloads(scene, started.target);
  });
  cloud.onRolloutStep = () => {};
  show("follow a rollout from a private registry", addUsage(followed.api, followed.rollouts), ending);
  const excesses = steps.map(({ readUnits, reports }) => readUnits - reports);
  print(
    "  its steps",
    `${steps.length}, of which ${excesses.filter((excess) => excess > 200).length} read over 200 RU plus the reports; at most ${count(Math.max(...excesses))} plus`,
  );
  const all = addUsage(planned.all, followed.all);
  show("  with its plan, the delivery and the reports", all);
  return all;
}

async function measureConsole({ cloud, fleet }: Scene): Promise<{ opening: Usage; second: number }> {
  await fleet.settle();
  await fleet.wait(60_000);
  const [reader, polls] = [new OverviewReader(cloud.client), 30];
  const opening = (await cloud.meter(() => reader.read(true))).api;
  const { api } = await cloud.meter(async () => {
    for (let poll = 0; poll < polls; poll++) await fleet.wait(intervalMs).then(() => reader.read(false));
  });
  const seconds = (polls * intervalMs) / 1000;
  await submit({ cloud }, { type: "set", device: "gw-1", properties: { note: "moved" } });
  const changedAt = cloud.now;
  do await fleet.wait(intervalMs);
  while (!(await reader.read(false)).devices.find(({ name }) => name === "gw-1")?.properties.note);
  show("open the console", opening);
  print(
    "an open console",
    `${(api.readUnits / seconds).toFixed(1)} RU a second; a change shows after ${(cloud.now - changedAt) / 1000} s`,
  );
  return { opening, second: computeCost(api) / seconds };
}

async function measureFleet(size: number): Promise<void> {
  console.log(`\n  ${count(size)} devices`);
  const scene = await startScene(size);
  const { cloud, fleet } = scene;
  const { all, ...byFunction } = await cloud.meter(async () => {
    await measurePlans(scene);
    await measureWideWait(scene);
    const rollout = await measureRollout(scene);
    const { opening: consoleOpening, second: consoleSecond } = await measureConsole(scene);
    fleet.connect(fleet.names.slice(0, 1000));
    const sample = await cloud.meter(() => fleet.settle().then(() => fleet.wait(60_000)));
    const reconnect = addUsage(...Array.from({ length: size / 1000 }, () => addUsage(sample.ingest, sample.events)));
    // The scheduled functions first have to catch up with the rollout and the reconnects, or every minute would pay for those.
    await fleet.wait(40 * 60_000);
    const sweep = (await cloud.meter(() => cloud.sweep())).all;
    show("a minute at rest", sweep);
    const bill = computeBill(size, {
      sweep,
      reconnect,
      rollout,
      consoleOpening,
      consoleSecond,
    });
    const total = Object.values(bill).reduce((a, b) => a + b);
    const parts = Object.entries(bill).map(([part, dollars]) => `${part} $${dollars.toFixed(2)}`);
    print("a month", `$${total.toFixed(2)}, or $${(total / size).toFixed(4)} a device: ${parts.join(", ")}`);
  });
  print(
    "the queues' rates",
    `${count(cloud.rateOf("ingest"))} reports and ${count(cloud.rateOf("requests"))} requests a second`,
  );
  const longest = Object.entries(byFunction).map(([name, { longestCpuMs }]) => `${name} ${count(longestCpuMs)}`);
  print("the longest invocation", `${count(all.longestCpuMs)} ms of CPU: ${longest.join(", ")}`);
}

async function measureDocuments(): Promise<void> {
  const times: number[] = [];
  // The first round only warms the compiler up.
  for (const size of [1000, 1000, 10_000]) {
    const cloud = new ModelCloud();
    const fleet = new ModelFleet(cloud, size);
    await submit({ cloud }, applying(base("registry.example/app:1")));
    const documents = fleet.names.map((name, i) => ({
      apiVersion: "drover/v1",
      kind: "Device",
      name,
      properties: { env: "prod", site: `site-${i}` },
    }));
    // Devices that have not enrolled are offline, so the wait ends as `unfinished`.
    times.push(
      await timed(async () =>
        awaitWorkloads({ cloud, fleet }, await submit({ cloud }, applying(...documents)), "unfinished"),
      ),
    );
  }
  const [, small = 0, large = 0] = times;
  print(
    "apply 1,000 and 10,000 Device documents",
    `${count(small)} ms and ${count(large)} ms, which is ${(large / small).toFixed(1)}×`,
  );
}

async function measureCatalog(): Promise<void> {
  const cloud = new ModelCloud();
  const scene = { cloud, fleet: new ModelFleet(cloud, 0) };
  const numbered = (i: number, tag: number): object =>
    deployment(`d-${i}`, `site == site-${i}`, { [`w-${i}`]: `registry.example/app:${tag}` });
  await submit(scene, {
    ...applying(...Array.from({ length: 2000 }, (_, i) => numbered(i, 1))),
    folder: "0123456789abcdef",
  } as ReturnType<typeof applying>);
  await submit(
    scene,
    applying(numbered(0, 2), { apiVersion: "drover/v1", kind: "Device", name: "gw", properties: { site: "site-0" } }),
  );
  await scene.fleet.settle();
  const { api } = await cloud.meter(() => submit(scene, applying(numbered(0, 3))));
  print("a one-line revision among 2,000 deployments", `${(api.storedBytes / 1000).toFixed(1)} KB stored`);
  for (const [from, to] of [
    [0, 100],
    [100, 1000],
  ] as const) {
    for (let tag = from; tag < to; tag++) {
      await submit(scene, { type: "set", device: "gw", properties: { tag } });
      await scene.fleet.tick();
    }
    await scene.fleet.wait(600_000);
    const history = await cloud.meter(() => cloud.client.all("query/history", { name: "d-0" }));
    const rollback = await cloud.meter(() => readPlan(cloud.client, { type: "rollback", deployment: "d-0" }));
    print(
      `after ${count(to)} other changes`,
      `history NAME ${count(history.api.readUnits)} RU, rollback ${count(rollback.api.readUnits)} RU`,
    );
  }
}

/** `DROVER_BENCH_SIZES` picks other fleet sizes, which must be multiples of 1,000. */
export async function scale(): Promise<void> {
  await measureDocuments();
  await measureCatalog();
  for (const size of (process.env.DROVER_BENCH_SIZES ?? "1000,10000,100000").split(","))
    await measureFleet(Number(size));
}
