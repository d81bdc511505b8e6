/**
 * Faults for a fleet that has converged. Among other faults these go unnoticed, because the next message repairs what
 * they broke. An idle device sends no next message.
 */
import { isOnline } from "../core/status/device-record.ts";
import { readDevice } from "../functions/store/devices.ts";
import { befall } from "./acts/mishaps.ts";
import { lateWillMs } from "./cloud/broker.ts";
import type { Cloud } from "./cloud/cloud.ts";
import type { Gateway } from "./device/gateway.ts";
import type { Simulation } from "./simulation.ts";

export type Stage = { sim: Simulation; cloud: Cloud; gateway: Gateway; converge(): Promise<void> };

async function seemsOnline({ cloud, gateway }: Stage): Promise<boolean> {
  return isOnline(await readDevice(cloud.direct.services.store, gateway.name));
}

export const epilogues = {
  /** Either the last will or the broker's event is enough to show that a gateway has gone for good. */
  async gatewayLost(stage: Stage): Promise<void> {
    const { sim, cloud, gateway } = stage;
    cloud.broker.forcedFault = sim.random.pick(["willsLost", "eventsLost"] as const);
    gateway.cutPower(86_400_000);
    for (let minutes = 0; await seemsOnline(stage); minutes++) {
      if (minutes === 5) return sim.fail("presence", `${gateway.name} is gone, and is taken to be online`);
      await sim.scheduler.sleep(60_000);
    }
  },

  /** The will of the old connection arrives after the new connection has reported. */
  async willLate(stage: Stage): Promise<void> {
    const { sim, cloud, gateway } = stage;
    cloud.broker.forcedFault = "willsLate";
    cloud.broker.disconnect(gateway.name);
    await sim.scheduler.sleep(lateWillMs - 1000);
    for (let looks = 0; looks < 10; looks++) {
      if (!(await seemsOnline(stage)))
        return sim.fail("presence", `${gateway.name} is back, and is taken to be offline`);
      await sim.scheduler.sleep(500);
    }
  },

  /** A container is stopped by hand, and every report that says so is lost. */
  async statusLost({ sim, cloud, gateway, converge }: Stage): Promise<void> {
    cloud.broker.forcedFault = "reportsLost";
    befall(sim, gateway, "stop");
    await sim.scheduler.sleep(sim.random.between(10_000, 60_000));
    cloud.broker.forcedFault = undefined;
    await converge();
  },
};
