import type { Gateway } from "../device/gateway.ts";
import type { Simulation } from "../simulation.ts";

const clockErrorsMs = [-86_400_000, -600_000, -20_000, 20_000, 600_000, 86_400_000, -1e12];

function changeContainer(
  sim: Simulation,
  { podman, oracle, boot }: Gateway,
  action: "stop" | "start" | "remove" | "crash",
): void {
  const { random, scheduler } = sim;
  const containers = [...podman.containers.values()];
  const candidates = containers.filter(
    ({ state }) => action === "remove" || state === (action === "start" ? "exited" : "running"),
  );
  if (candidates.length === 0 || boot.isEnding) return;
  const container = random.pick(candidates);
  const { id, workload } = container;
  const run = async (): Promise<void> => {
    sim.trace?.(action === "crash" ? `${workload} crashes` : `a person runs "podman ${action}" on ${workload}`);
    const began = scheduler.now;
    if (action === "crash") return podman.exit(id, random.pick([0, 1, 137, 143]));
    if (action === "stop") return podman.stop(id, 2000).then(() => oracle.stops.stoppedByHand(container, began));
    if (action === "remove") return podman.remove(id, 2000).then(() => oracle.stops.removedByHand(container));
    // Starting an outdated container could run the workload twice, which would not be the agent's fault.
    if (podman.of(workload).length === 1 && oracle.isCurrent(container)) podman.start(id);
  };
  scheduler.call(boot, 0, run).catch((error) => sim.trace?.(`podman failed: ${error.message}`));
}

/** The incidents that can happen on a gateway, with their relative weights. */
export const incidents = {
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

export function causeIncident(sim: Simulation, gateway: Gateway, incident: keyof typeof incidents): void {
  const { random, scheduler } = sim;
  const downMs = random.spread(500, 40_000);
  sim.trace?.(`${gateway.name}: ${incident}`);
  switch (incident) {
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
      changeContainer(sim, gateway, incident);
  }
}
