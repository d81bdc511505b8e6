/**
 * Actions that are played after the fleet has converged. Earlier in a run, a fault would go unnoticed because the next
 * message repairs the damage, and the effects of one command could not be told from those of another.
 */
import type { ChangeRequest } from "../../core/change/change-request.ts";
import { isOnline } from "../../core/status/device-record.ts";
import { readCatalog } from "../../functions/store/changes.ts";
import { readDevice } from "../../functions/store/devices.ts";
import { lateWillMs } from "../cloud/broker.ts";
import type { Gateway } from "../device/gateway.ts";
import { EffectsOracle } from "../oracles/effects-oracle.ts";
import { findWrongView } from "../oracles/view-oracle.ts";
import type { World } from "../world.ts";
import { randomChangeRequest } from "./change-requests.ts";
import { causeIncident } from "./incidents.ts";

async function isShownOnline({ cloud }: World, gateway: Gateway): Promise<boolean> {
  return isOnline(await readDevice(cloud.direct.services.store, gateway.name));
}

/** Drains are chosen more often than elsewhere, because their plans are computed differently from all others. */
function randomPlannedRequest({ sim: { random }, model }: World, device: string): ChangeRequest {
  if (random.chance(0.7)) return randomChangeRequest(random, model, device);
  return { type: model.devices.get(device)?.isDraining ? "undrain" : "drain", device };
}

export const epilogues = {
  /** Either the last will or the presence event alone must be enough to mark a gateway offline. */
  async gatewayLost(world: World, gateway: Gateway): Promise<void> {
    const { sim, cloud } = world;
    cloud.broker.forcedFault = sim.random.pick(["willsLost", "eventsLost"] as const);
    gateway.cutPower(86_400_000);
    for (let minutes = 0; await isShownOnline(world, gateway); minutes++) {
      if (minutes === 5) return sim.fail("presence", `${gateway.name} has lost power, but is still shown as online`);
      await sim.scheduler.sleep(60_000);
    }
    const problem = await findWrongView(sim, cloud, [gateway]);
    if (problem) sim.fail(...problem);
  },

  /** The will of the old connection arrives after the new connection has reported. */
  async willLate(world: World, gateway: Gateway): Promise<void> {
    const { sim, cloud } = world;
    cloud.broker.forcedFault = "willsLate";
    cloud.broker.disconnect(gateway.name);
    await sim.scheduler.sleep(lateWillMs - 1000);
    for (let checks = 0; checks < 10; checks++) {
      if (!(await isShownOnline(world, gateway)))
        return sim.fail("presence", `${gateway.name} has reconnected, but is shown as offline`);
      await sim.scheduler.sleep(500);
    }
  },

  /** A container is stopped by hand, and every report that says so is lost. */
  async statusLost(world: World, gateway: Gateway): Promise<void> {
    const { sim, cloud } = world;
    cloud.broker.forcedFault = "reportsLost";
    causeIncident(sim, gateway, "stop");
    await sim.scheduler.sleep(sim.random.between(10_000, 60_000));
    cloud.broker.forcedFault = undefined;
    await world.converge();
  },

  /** One command runs alone, so that whatever stops or starts afterward is its effect. */
  async loneCommand(world: World, gateway: Gateway): Promise<void> {
    const { sim, cloud, changes } = world;
    const { rollouts } = await readCatalog(cloud.direct.services.store);
    if (Object.values(rollouts).some(({ state }) => state === "running")) return;
    const oracles = world.gateways.map((one) => new EffectsOracle(sim, one));
    const first = changes.length;
    const { plan } = await world.command(randomPlannedRequest(world, gateway.name));
    await world.converge();
    // A plan cannot foresee that its release will fail and be rolled back.
    if (!plan || changes.slice(first).some(({ rollsBack }) => rollsBack !== undefined)) return;
    for (const oracle of oracles) oracle.check(plan);
  },
};
