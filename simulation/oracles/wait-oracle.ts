import type { Deployment } from "../../core/documents/deployment/deployment.ts";
import type { WorkloadProgress } from "../../core/wait/progress.ts";
import type { Command } from "../acts/operator.ts";
import type { Gateway } from "../device/gateway.ts";
import type { Simulation } from "../simulation.ts";

type Result = { change: number; outcome: string; workloads?: (WorkloadProgress & { device: string })[] };

/** Holds what a finished wait has said to what really happened on the devices. */
export function checkOutcome(sim: Simulation, command: Command, gateways: readonly Gateway[]): void {
  const { proposal, plan, began, output } = command;
  if (!output) return;
  const { change, outcome, workloads = [] } = JSON.parse(output) as Result;
  sim.count(`outcome ${outcome}`);
  for (const { name, oracle } of gateways) {
    const rows = workloads.filter(({ device }) => device === name);
    const moves = plan?.head === change - 1 ? (plan.items.find(({ device }) => device === name)?.moves ?? []) : [];
    for (const { workload, verdict, state } of rows) {
      const action = moves.find((move) => move.workload === workload)?.action;
      if (verdict !== "done" || !action) continue;
      // A later change can spare a device before a rollout has reached it.
      const isSpared = state !== "removed" && plan?.staged.length !== 0;
      if (action === "remove" && !isSpared && !oracle.wasEmptySince(workload, began))
        sim.fail("waits", `change ${change} called ${workload} removed from ${name}, where it has been all along`);
      const image = proposal.type === "apply" && (proposal.documents[0] as Deployment).workloads[workload]?.image;
      if (image && state === "running" && plan?.staged.length === 0 && !oracle.hasRun(workload, image))
        sim.fail("waits", `change ${change} called ${workload} running on ${name}, where ${image} has never run`);
    }
    const isDrained = proposal.type === "drain" && proposal.device === name && outcome === "done";
    if (isDrained && !oracle.wasWithoutJobSince(began))
      sim.fail("drains", `the drain of ${name} was called done while a job ran`);
  }
}

/** In a fleet at rest, only a workload that waits for another keeps a command waiting until its timeout. */
export function needlessWait({ proposal, progress }: Command, someWorkloadWaits: boolean): string | undefined {
  const rows = progress?.items.flatMap(({ workloads }) => workloads.filter(({ verdict }) => verdict === "pending"));
  // With no rows yet, it is following a rollout.
  if (rows?.some(({ state }) => state === "waiting") ?? someWorkloadWaits) return undefined;
  return `the wait for ${JSON.stringify(proposal).slice(0, 80)} goes on, at ${JSON.stringify(progress?.items)}`;
}
