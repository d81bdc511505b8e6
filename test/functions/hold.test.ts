import { expect, test } from "vitest";
import { Client } from "../../cli/client.ts";
import { waitFor } from "../../cli/wait.ts";
import { deployment } from "../support/documents.ts";
import { makeWorld } from "./world.ts";

/** A change that its one device has yet to acknowledge. */
async function underWay() {
  const world = await makeWorld();
  await world.online("gw-1");
  const committed = await world.apply(deployment("d", { a: { image: "x" } }));
  await world.drain();
  const progress = (fields = {}) => world.call("query/progress", { watch: committed.watch, settleMs: 0, ...fields });
  return { world, committed, progress };
}

/** The CLI's own wait, with every request that it has made. */
function waiting(world, committed, settle) {
  const requests = [];
  const post = async (route, body) => {
    requests.push(JSON.parse(body));
    return { status: 200, payload: JSON.stringify(await world.call(route, JSON.parse(body))) };
  };
  const over = waitFor(new Client({ post }), committed, { timeout: 60_000, settle }, { show() {}, end() {} });
  return { requests, outcome: over.then(({ tally }) => tally.outcome()) };
}

const verdictIn = ({ items }) => items[0].workloads[0].verdict;

test("a held answer comes with the next write, and one that missed a write is not held", async () => {
  const { world, progress } = await underWay();
  const hold = { writes: (await progress()).writes, ms: 10_000 };
  const held = progress({ hold });
  // An answer that was not held would be there by now.
  expect(verdictIn(await progress())).toBe("pending");
  await world.acknowledge("gw-1");
  expect(verdictIn(await held)).toBe("done");

  const late = progress({ hold }).then(() => "at once");
  const timedOut = progress({ hold: { writes: (await progress()).writes, ms: 2000 } }).then(() => "at its time");
  expect(await Promise.race([late, timedOut])).toBe("at once");
  await timedOut;
});

test("a wait asks for a hold, but not while a workload is settling", async () => {
  const { world, committed } = await underWay();
  const { requests, outcome } = waiting(world, committed, 1000);
  await expect.poll(() => requests.at(-1).hold).toBeDefined();
  await world.acknowledge("gw-1");
  await expect.poll(() => requests.at(-1).hold).toBeUndefined();
  world.clock += 1000;
  expect(await outcome).toBe("done");
});

test("a wait asks no hold of a control plane that has offered none", async () => {
  const { world, committed } = await underWay();
  delete world.services.writes;
  const { requests, outcome } = waiting(world, committed, 0);
  await expect.poll(() => requests.length).toBeGreaterThan(2);
  await world.acknowledge("gw-1");
  expect(await outcome).toBe("done");
  expect(requests.filter((request) => "hold" in request)).toEqual([]);
});
