/**
 * A newer spec can arrive while the old container is being removed for an update. If its image then has to be downloaded,
 * or cannot be, the workload would be down for all that time. The agent finishes the first update instead, which ends as
 * if the newer spec had arrived a moment later.
 */
import { isJob } from "../../../core/documents/workload/policies.ts";
import { asSupported, type WorkloadSpec } from "../desired.ts";
import { stopsBeforePull } from "./gates.ts";
import { staysStopped } from "./snapshot.ts";
import { findClaimOwner, findUnmetDependency } from "./start-order.ts";
import { createsContainer, earliest, type InterruptedUpdate, type Plan, type PlanInput } from "./types.ts";

/** An image that is on the device already is found well within this time, and its container then starts only once. */
const imageGraceMs = 3000;

const isService = ({ settings }: WorkloadSpec): boolean => !isJob(settings.drain) && !settings.schedule;

/** Returns the update that is unfinished once the plan's step has run. */
export function trackUpdate(next: Plan | undefined, input: PlanInput): InterruptedUpdate | undefined {
  const { container, checkpoint, unfinishedUpdate: update, imageReady, drain, monotonicNow } = input;
  const [spec, step] = [asSupported(input.desired), next?.step];
  if (!spec || drain || spec.override.stopped || (step && createsContainer(step.operation))) return undefined;
  if (step?.operation.type === "remove" && step.reservesStart && imageReady) return { spec };
  if (container) return checkpoint?.phase === "removing" ? update : undefined;
  return update && { ...update, downSince: update.downSince ?? monotonicNow };
}

/** Adds the step that finishes an interrupted update to a plan that is waiting for an image. */
export function finishInterruptedUpdate(plan: Plan, wanted: WorkloadSpec, input: PlanInput): Plan {
  const { name, container, checkpoint, unfinishedUpdate, peers, retries, monotonicNow } = input;
  if (container || !unfinishedUpdate) return plan;
  const { spec, downSince = monotonicNow } = unfinishedUpdate;
  const mayRun =
    spec.hash !== wanted.hash &&
    [spec, wanted].every(isService) &&
    // A rollback takes the first update back, and these strategies want nothing to run during a pull.
    !wanted.rollback &&
    !stopsBeforePull(wanted.settings) &&
    !staysStopped(wanted, checkpoint) &&
    !findUnmetDependency(spec.settings, peers) &&
    !findClaimOwner(name, spec.claims, peers);
  if (!mayRun) return plan;
  const wakeIn = retries.pull ? 0 : downSince + imageGraceMs - monotonicNow;
  if (wakeIn > 0) return { ...plan, wakeIn: earliest(wakeIn, plan.wakeIn) };
  return { ...plan, step: { operation: { type: "run", spec }, retryKey: "keepOld" } };
}
