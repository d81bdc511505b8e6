import type { World } from "../world.ts";

/** What can go wrong with the control plane as a whole, with relative weights. */
export const outages = { functionsDown: 1, brokerDown: 1, ingestBacklog: 1, reconcileBacklog: 1, clockStep: 1.5 };

/** Resolves when the outage is over. Many outages last longer than a rollout's `lostAfter` and `deadline`. */
export async function causeOutage({ sim, cloud, gateways }: World, outage: keyof typeof outages): Promise<void> {
  const { random, scheduler } = sim;
  sim.count(`outage ${outage}`);
  if (outage === "clockStep") {
    const stepMs = random.pick([-600_000, -20_000, 20_000, 600_000]);
    sim.trace?.(`the control plane's clock steps by ${stepMs / 1000} s`);
    sim.cloudClockErrorMs += stepMs;
    return;
  }
  const ms = random.between(20_000, 480_000);
  sim.trace?.(`${outage} for ${ms / 1000} s`);
  if (outage === "functionsDown") cloud.suspendSweep(ms);
  if (outage === "functionsDown" || outage === "ingestBacklog") cloud.queues.ingest.suspend(ms);
  if (outage === "functionsDown" || outage === "reconcileBacklog") cloud.queues.reconcile.suspend(ms);
  if (outage === "brokerDown") {
    cloud.broker.downUntil = scheduler.now + ms;
    for (const { name } of gateways) cloud.broker.disconnect(name);
  }
  await scheduler.sleep(ms);
}
