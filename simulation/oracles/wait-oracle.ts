import type { Change } from "../../core/catalog/change.ts";
import type { Deployment } from "../../core/documents/deployment/deployment.ts";
import type { DeviceSpec } from "../../core/protocol/spec.ts";
import type { WorkloadProgress } from "../../core/wait/progress.ts";
import type { Command } from "../actions/operator.ts";
import type { Gateway } from "../device/gateway.ts";
import type { Simulation } from "../simulation.ts";
import { findDesired } from "./desired.ts";

type Result = { change: number; outcome: string; workloads?: (WorkloadProgress & { device: string })[] };

/**
 * True if a later change can have canceled the removal of a deployment's workload before the rollout reached the device:
 * it edited the deployment or the device, or ended the rollout. The rollout's own waves do not count.
 */
function canSpare(later: Change, deployment: string, device: string): boolean {
  return (
    later.deployments.some(({ name }) => name === deployment) ||
    later.devices.some(({ name }) => name === device) ||
    (later.rollouts ?? []).some(
      ({ name, event }) => name === deployment && (event === "aborted" || event === "rolled-back"),
    )
  );
}

/** With `--now`, a pinned device switches to the revision of its pin, if that was still waiting for a window. */
function pinnedImage(
  applied: string,
  { workload, action, changes }: { workload: string; action: string; changes: readonly string[] },
  target: DeviceSpec | undefined,
): string {
  // The plan names no image for a new workload. The timing scenario checks the spec against the pin.
  if (action === "create") return findDesired(target, workload)?.inputs.image ?? applied;
  const [, pinnedTag] = /^image .* → (\w+)$/m.exec(changes.join("\n")) ?? [];
  return pinnedTag ? applied.replace(/\w+$/, pinnedTag) : applied;
}

/** Checks the result of a finished wait against what really happened on the devices. `changes` is the change log. */
export function checkOutcome(
  sim: Simulation,
  command: Command,
  gateways: readonly Gateway[],
  changes: readonly Change[],
): void {
  const { request, plan, began, output } = command;
  if (!output) return;
  const { change, outcome, workloads = [] } = JSON.parse(output) as Result;
  sim.count(`outcome ${outcome}`);
  for (const { name, oracle } of gateways) {
    const rows = workloads.filter(({ device }) => device === name);
    const { moves: plannedChanges = [], warnings = [] } =
      (plan?.head === change - 1 && plan.items.find(({ device }) => device === name)) || {};
    const isPinned = warnings.some((warning) => warning.startsWith("it is pinned"));
    for (const { workload, verdict, state } of rows) {
      const planned = plannedChanges.find((one) => one.workload === workload);
      if (verdict !== "done" || !planned) continue;
      const { action, deployment } = planned;
      const isSpared =
        state !== "removed" &&
        plan?.staged.includes(deployment) &&
        changes.some((later) => later.number > change && canSpare(later, deployment, name));
      if (action === "remove" && !isSpared && !oracle.wasEmptySince(workload, began))
        sim.fail("waits", `change ${change} reported ${workload} as removed from ${name}, but it was never gone`);
      const applied = request.type === "apply" && (request.documents[0] as Deployment).workloads[workload]?.image;
      const image = isPinned && applied ? pinnedImage(applied, planned, oracle.target) : applied;
      if (image && state === "running" && plan?.staged.length === 0 && !oracle.hasRun(workload, image))
        sim.fail("waits", `change ${change} reported ${workload} as running on ${name}, where ${image} has never run`);
    }
    const isDrained = request.type === "drain" && request.device === name && outcome === "done";
    if (isDrained && !oracle.wasWithoutJobSince(began))
      sim.fail("drains", `the drain of ${name} was reported as done while a job was running`);
  }
}

/** In a converged fleet, a command may still be waiting only for a workload that is itself in the state `waiting`. */
export function findNeedlessWait({ request, progress }: Command, someWorkloadWaits: boolean): string | undefined {
  const rows = progress?.items.flatMap(({ workloads }) => workloads.filter(({ verdict }) => verdict === "pending"));
  // A command that has no rows yet is still following a rollout.
  if (rows?.some(({ state }) => state === "waiting") ?? someWorkloadWaits) return undefined;
  return `the wait for ${JSON.stringify(request).slice(0, 80)} has not ended, at ${JSON.stringify(progress?.items)}`;
}
