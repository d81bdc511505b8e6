import type { Gateway } from "../device/gateway.ts";
import type { Simulation } from "../simulation.ts";

const clockErrorsMs = [-86_400_000, -600_000, -20_000, 20_000, 600_000, 86_400_000, -1e12];

function byHand(sim: Simulation, { podman, oracle, boot }: Gateway, act: "stop" | "start" | "remove" | "crash"): void {
  const { random, scheduler } = sim;
  const containers = [...podman.containers.values()];
  const fitting = containers.filter(
    ({ state }) => act === "remove" || state === (act === "start" ? "exited" : "running"),
  );
  if (fitting.length === 0 || boot.isEnding) return;
  const container = random.pick(fitting);
  const { id, workload } = container;
  const run = async (): Promise<void> => {
    sim.trace?.(act === "crash" ? `${workload} crashes` : `a person runs "podman ${act}" on ${workload}`);
    const began = scheduler.now;
    if (act === "crash") return podman.exit(id, random.pick([0, 1, 137, 143]));
    if (act === "stop") return podman.stop(id, 2000).then(() => oracle.stops.stoppedByHand(container, began));
    if (act === "remove") return podman.remove(id, 2000).then(() => oracle.stops.removedByHand(container));
    // Two of one workload would be this person's doing.
    if (podman.of(workload).length === 1 && oracle.isCurrent(container)) podman.start(id);
  };
  scheduler.call(boot, 0, run).catch((error) => sim.trace?.(`podman says: ${error.message}`));
}

/** What befalls a gateway, and how often beside the rest. */
export const mishaps = {
  stop: 5,
  start: 1.5,
  remove: 1.5,
  crash: 3,
  upgrade: 2,
  linkLost: 3,
  powerCut: 1.5,
  reboot: 1.5,
  wrongClock: 1,
  stateLost: 0.5,
  diskFull: 1.5,
};

export function befall(sim: Simulation, gateway: Gateway, mishap: keyof typeof mishaps): void {
  const { random, scheduler } = sim;
  const downMs = random.spread(500, 40_000);
  sim.trace?.(`${gateway.name}: ${mishap}`);
  switch (mishap) {
    case "upgrade":
      if (gateway.boot.isEnding) break;
      gateway.agentVersion++;
      gateway.killAgent(downMs);
      break;
    case "linkLost":
      gateway.offlineUntil = scheduler.now + downMs;
      gateway.running?.uplink?.cut();
      break;
    case "powerCut":
      gateway.cutPower(downMs);
      break;
    case "reboot":
      void gateway.shutDown(downMs);
      break;
    case "wrongClock":
      gateway.clockErrorMs = gateway.clockErrorMs === 0 ? random.pick(clockErrorsMs) : 0;
      break;
    case "diskFull":
      gateway.diskFullUntil = scheduler.now + random.spread(5000, 120_000);
      break;
    case "stateLost":
      if (gateway.boot.isEnding) break;
      gateway.killAgent(downMs);
      gateway.disk.clear();
      gateway.oracle.stops.stateLost();
      break;
    default:
      byHand(sim, gateway, mishap);
  }
}
