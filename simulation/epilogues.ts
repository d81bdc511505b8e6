/**
 * Faults that are injected after the fleet has converged. Earlier in a run they would go unnoticed, because the next
 * message repairs the damage. An idle device sends no next message.
 */
import { isOnline } from "../core/status/device-record.ts";
import { readDevice } from "../functions/store/devices.ts";
import { causeIncident } from "./actions/incidents.ts";
import { lateWillMs } from "./cloud/broker.ts";
import type { Cloud } from "./cloud/cloud.ts";
import type { Gateway } from "./device/gateway.ts";
import type { Simulation } from "./simulation.ts";

export type EpilogueContext = { sim: Simulation; cloud: Cloud; gateway: Gateway; converge(): Promise<void> };

async function isShownOnline({ cloud, gateway }: EpilogueContext): Promise<boolean> {
  return isOnline(await readDevice(cloud.direct.services.store, gateway.name));
}

export const epilogues = {
  /** Either the last will or the presence event alone must be enough to mark a gateway offline. */
  async gatewayLost(context: EpilogueContext): Promise<void> {
    const { sim, cloud, gateway } = context;
    cloud.broker.forcedFault = sim.random.pick(["willsLost", "eventsLost"] as const);
    gateway.cutPower(86_400_000);
    for (let minutes = 0; await isShownOnline(context); minutes++) {
      if (minutes === 5) return sim.fail("presence", `${gateway.name} has lost power, but is still shown as online`);
      await sim.scheduler.sleep(60_000);
    }
  },

  /** The will of the old connection arrives after the new connection has reported. */
  async willLate(context: EpilogueContext): Promise<void> {
    const { sim, cloud, gateway } = context;
    cloud.broker.forcedFault = "willsLate";
    cloud.broker.disconnect(gateway.name);
    await sim.scheduler.sleep(lateWillMs - 1000);
    for (let checks = 0; checks < 10; checks++) {
      if (!(await isShownOnline(context)))
        return sim.fail("presence", `${gateway.name} has reconnected, but is shown as offline`);
      await sim.scheduler.sleep(500);
    }
  },

  /** A container is stopped by hand, and every report that says so is lost. */
  async statusLost({ sim, cloud, gateway, converge }: EpilogueContext): Promise<void> {
    cloud.broker.forcedFault = "reportsLost";
    causeIncident(sim, gateway, "stop");
    await sim.scheduler.sleep(sim.random.between(10_000, 60_000));
    cloud.broker.forcedFault = undefined;
    await converge();
  },
};
