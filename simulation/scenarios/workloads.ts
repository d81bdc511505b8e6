import { randomApply, randomChangeRequest, secretName } from "../actions/change-requests.ts";
import { epilogues } from "../actions/epilogues.ts";
import { causeIncident, incidents } from "../actions/incidents.ts";
import { createClient } from "../actions/operator.ts";
import { sequences } from "../actions/sequences.ts";
import type { Simulation } from "../simulation.ts";
import { type Snapshot, World } from "../world.ts";

async function performActions(world: World): Promise<void> {
  const { sim, gateways } = world;
  const { random, scheduler } = sim;
  let backup: Snapshot | undefined;
  for (let actions = random.between(8, 24); actions > 0; actions--) {
    await scheduler.sleep(random.spread(20, 30_000));
    const gateway = random.pick(gateways);
    const action = random.weighted({
      command: 26,
      ...incidents,
      deleteWhileQueued: 1,
      restartOnFullDisk: 1.5,
      backUp: 1,
      restore: backup ? 2 : 0,
    });
    sim.count(`action ${action}`);
    if (action === "command")
      void world.command(randomChangeRequest(random, world.model, gateway.name), random.chance(0.4));
    else if (action === "deleteWhileQueued" || action === "restartOnFullDisk") void sequences[action](world, gateway);
    else if (action === "backUp") backup = world.backUp();
    else if (action !== "restore") causeIncident(sim, gateway, action);
    else if (backup) world.restore(backup);
    await world.checkPlans();
  }
}

async function playEpilogue(world: World): Promise<void> {
  const { sim, cloud } = world;
  const gateway = sim.random.pick(world.gateways);
  if (!cloud.broker.isConnected(gateway.name) || !gateway.running?.uplink?.isConnected) return;
  // If the revocation of a deleted gateway was throttled, it stays connected until the next sweep.
  const lastEdit = world.changes.flatMap(({ devices }) => devices).findLast(({ name }) => name === gateway.name);
  if (lastEdit?.type === "forget") return;
  const [name, epilogue] = sim.random.pick(Object.entries(epilogues));
  sim.count(`action ${name}`);
  sim.trace?.(`${gateway.name}: ${name}`);
  await epilogue(world, gateway);
}

/** Operators, people at the gateways and faults all act at random for a few minutes. Then the fleet must converge. */
export async function runWorkloadScenario(sim: Simulation): Promise<void> {
  const world = new World(sim, sim.random.pick([1, 1, 2, 2, 3]));
  await world.enrollAll();
  await world.command({ type: "set-secret", name: secretName });
  await world.command(randomApply(sim.random, world.model));
  sim.faultsDisabled = false;
  await performActions(world);
  world.endFaults();
  // The documented restore procedure ends with `drover resync`.
  if (world.wasRestored) await createClient(sim, world.cloud).all("resync", {});
  await world.converge();
  await playEpilogue(world);
}
