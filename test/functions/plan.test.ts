import fc from "fast-check";
import { expect, test } from "vitest";
import { advanceRollouts } from "../../functions/rollouts/rollouts.ts";
import { deployment, deviceDocument } from "../support/documents.ts";
import { makeWorld } from "./world.ts";

const devices = ["gw-1", "gw-2", "gw-3"];
const one = (...values) => fc.constantFrom(...values);
const [Device, Name, Value] = [one(...devices), one("x", "y", "z"), one("p", "q")];

const Workload = fc.record(
  {
    image: one("app:1", "app:2", "app:${{ properties.site }}"),
    env: fc.record({ A: one("1", "${{ properties.rack }}") }),
    labels: fc.record({ team: Value }),
  },
  { requiredKeys: ["image"] },
);
const Selector = fc.oneof(
  one({ all: true }, { where: "site == p" }, { where: "site != p || rack == q" }),
  fc.record({ devices: fc.subarray(devices) }),
);
const Extras = fc.record(
  { priority: fc.nat(1), replaces: one("x"), rollout: one({ waves: [1], soak: "0s" }), properties: one({ tier: "p" }) },
  { requiredKeys: [] },
);
const Deployment = fc
  .tuple(Name, fc.dictionary(one("a", "b", "c"), Workload, { minKeys: 1 }), Selector, Extras)
  .map(([name, workloads, selector, extras]) => deployment(name, workloads, { ...selector, ...extras }));
const Declared = fc
  .tuple(
    Device,
    fc.record(
      { properties: fc.record({ site: Value }), env: one({ a: { A: "own" } }), accepts: one("!(tier == p)") },
      { requiredKeys: [] },
    ),
  )
  .map(([name, fields]) => deviceDocument(name, fields));

const ChangeRequest = fc.oneof(
  {
    weight: 5,
    arbitrary: fc.record({
      type: one("apply"),
      documents: fc.array(fc.oneof(Deployment, Deployment, Declared), { minLength: 1, maxLength: 2 }),
    }),
  },
  {
    weight: 3,
    arbitrary: fc.record({
      type: one("set"),
      device: Device,
      properties: fc.dictionary(one("site", "rack"), Value, { minKeys: 1 }),
    }),
  },
  fc.record({ type: one("unset"), device: Device, keys: one(["site"], ["rack"]) }),
  fc.record({ type: one("delete"), deployments: fc.tuple(Name), devices: one([]) }),
  fc.record({ type: one("rollback"), deployment: Name }),
);

function containersOf(world) {
  const pairs = [...world.simulated].flatMap(([device, { podman }]) =>
    [...podman.containers.values()].map(({ workload, id }) => [`${device}/${workload}`, id]),
  );
  return Object.fromEntries(pairs);
}

test.each([1, 2, 3])(
  "over random changes (seed %i), the containers that move are exactly those that the plan named",
  async (seed) => {
    const world = await makeWorld();
    await world.simulate(devices);
    let moves = 0;
    for (const proposal of fc.sample(ChangeRequest, { seed, numRuns: 25 })) {
      const plan = await world
        .all("query/plan", { proposal })
        .catch((error) => expect(error.message).toMatch(/^400/) && undefined);
      if (!plan) continue;
      const before = containersOf(world);
      await world.change(proposal);
      await world.converge();
      while ((await world.call("query/rollouts")).items.some(({ state }) => state === "running")) {
        await advanceRollouts(world.services);
        await world.converge();
      }

      const after = containersOf(world);
      const moved = Object.keys({ ...before, ...after })
        .filter((key) => before[key] !== after[key])
        .map((key) => `${before[key] ? (after[key] ? "replace" : "remove") : "create"} ${key}`);
      const named = plan.flatMap(({ device, moves }) =>
        moves.map(({ action, workload }) => `${action} ${device}/${workload}`),
      );
      expect(moved.sort(), JSON.stringify(proposal)).toEqual(named.filter((line) => !line.startsWith("update")).sort());
      expect(plan.flatMap(({ stops }) => stops)).toHaveLength(
        moved.filter((line) => !line.startsWith("create")).length,
      );
      moves += moved.length;
    }
    expect(moves).toBeGreaterThan(10);
  },
);

test("a plan warns of clashes, missing dependencies, conflicts and templates; cycles across devices are refused", async () => {
  const world = await makeWorld();
  await world.online("gw-1");
  const documents = [
    deployment("x", {
      a: { image: "i", ports: ["80:80"], dependsOn: { none: "running" } },
      b: { image: "i", ports: ["79-81:79-81"] },
      c: { image: "i" },
    }),
    deployment("y", { c: { image: "other" }, d: { image: "${{ properties.none }}" } }),
  ];
  const [{ warnings }] = await world.all("query/plan", { proposal: { type: "apply", documents } });
  expect(warnings.join("\n")).toMatch(
    /depends on none.*\na and b both need host port 80\nc is blocked: conflict.*\nd is blocked: unresolved/,
  );

  const on = (device, other) =>
    deployment(device, { w: { image: "i", dependsOn: { [`${other}/w`]: "running" } } }, { devices: [device] });
  await expect(world.apply(on("gw-1", "gw-2"), on("gw-2", "gw-1"))).rejects.toThrow("cycle: gw-1/w → gw-2/w → gw-1/w");
});
