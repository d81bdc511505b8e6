import * as z from "zod";
import type { Catalog } from "../catalog/catalog.ts";
import type { Device } from "../catalog/device.ts";
import { matchingRevisions } from "../catalog/matching.ts";
import { describePinnedRevision, pinsOf } from "../catalog/pins.ts";
import { eventKey, hasAdmitted, type Rollout } from "../catalog/rollout-state.ts";
import type { Deployment } from "../documents/deployment/deployment.ts";
import { describeCycle, findCycle } from "../documents/workload/dependency-cycles.ts";
import { type DeviceRecord, isDamaged, lastStatus } from "../status/device-record.ts";
import { findPendingReboot } from "../status/pending-reboot.ts";
import { mayBeRunning } from "../status/running-container.ts";
import { applyChange, type DeviceState, type PreparedChange } from "../target/apply-change.ts";
import { changesBetween, diff, type WorkloadChange } from "../target/diff.ts";
import { drainPreventsStart } from "../target/drain/holds.ts";
import { findPlacement, type Target } from "../target/target.ts";
import type { Resolved } from "../target/workloads/resolve.ts";
import { describeFieldChange } from "../util/field-changes.ts";
import { memoize } from "../util/records.ts";
import { plural } from "../util/text.ts";
import { oldAgentWarnings, type UpdateKind } from "./agent-warnings.ts";
import { DrainEffect, describeNewDeadline, hasNeverStarted, listDrainEffects } from "./drain-effects.ts";
import { findImageNeeds, ImageNeeds } from "./image-needs.ts";
import { listPolicyMatches } from "./policy-warnings.ts";
import { awaitedRolloutWarnings } from "./rollout-warnings.ts";
import { PlannedChange, withUnappliedChanges } from "./unapplied.ts";
import { interruptedJobs, targetWarnings } from "./warnings.ts";
import { withDeferredChanges, withOpeningTimes } from "./window-effects.ts";

/** A reason to refuse the whole change. */
const Violation = z.object({
  code: z.enum(["DependencyCycle", "SecretInUse", "LimitExceeded", "DeviceDraining"]),
  message: z.string(),
});
type Violation = z.infer<typeof Violation>;

/** What a change would do to one device. */
export const DevicePlan = z.object({
  device: z.string(),
  moves: z.array(PlannedChange).describe("The changes to its workloads."),
  drainEffects: z.array(DrainEffect).describe("The containers that a drain would stop, or that its end would start."),
  stops: z.array(z.string()).describe("The workloads whose running container would stop."),
  matchedBefore: z.array(z.string()).describe("Which of the applied deployments match the device now."),
  matchedAfter: z.array(z.string()).describe("Which of them would match it."),
  policyMatches: z
    .array(z.string())
    .optional()
    .describe("The constraint waves and `maxUnavailable` properties of those deployments that match it."),
  warnings: z.array(z.string()),
  images: ImageNeeds.optional().describe("What it would pull, if the request asks for `images`."),
  violations: z.array(Violation),
  refusals: z.array(z.string()).describe("The messages of `violations`."),
});
export type DevicePlan = z.infer<typeof DevicePlan>;

function findDependencyCycle(target: Target): string[] | undefined {
  if (!target.placements.some(({ resolved }) => resolved.settings.dependsOn)) return undefined;
  return findCycle(new Map(target.placements.map(({ name, resolved }) => [name, resolved.settings])));
}

function describeSecretUses(name: string, { placements, logins = {} }: Target): string[] {
  const users = placements.filter(({ resolved }) => resolved.secrets.some(({ secret }) => secret === name));
  const registries = Object.keys(logins).filter((registry) => logins[registry]?.secret === name);
  const uses = [
    ...users.map((user) => `by ${user.name}`),
    ...registries.map((registry) => `for images from ${registry}`),
  ];
  return uses.map((use) => `the secret ${name} is in use ${use}`);
}

/** Goes by the last report even if the device is offline, because it will stop those containers when it reconnects. */
function listStops(
  { status }: DeviceRecord,
  actions: readonly Pick<WorkloadChange, "workload" | "action">[],
): string[] {
  const stopped = actions.filter(({ action }) => !["create", "update", "start"].includes(action));
  const names = new Set(stopped.map(({ workload }) => workload));
  const rows = status.report?.workloads ?? [];
  return rows.filter((row) => names.has(row.name) && mayBeRunning(row)).map(({ name }) => name);
}

/** Most devices go from the same inputs to the same inputs, so each pair is described only once. */
const describeFields = memoize((a: Resolved) =>
  memoize((b: Resolved) => changesBetween(a, b).map(describeFieldChange)),
);

function describeChanges(before: Target, after: Target): DevicePlan["moves"] {
  return diff(before, after).map((change) => {
    const [from, to] = [findPlacement(before, change.workload), findPlacement(after, change.workload)];
    return Object.assign(change, { changes: from && to ? describeFields(from.resolved)(to.resolved) : [] });
  });
}

export type PlanOptions = UpdateKind & {
  /** The deployments in the operator's request. */
  applied: ReadonlySet<string>;
  /** The rollouts that the change starts or resumes, by key. */
  running: Readonly<Record<string, Rollout>>;
  listsImages?: boolean;
};

/** A device that is being deleted is drained first, so its jobs may finish unless the drain has a deadline. */
function jobWarnings(before: DeviceRecord, after: DeviceState, moves: readonly WorkloadChange[]): string[] {
  if (after.device.phase === "active") return interruptedJobs(before, moves);
  const deadline = describeNewDeadline(before.target, after.target);
  return deadline ? interruptedJobs(before, moves, deadline) : [];
}

/** A draining device creates no container, whatever the workload's drain policy is. Before a reboot it starts none. */
function startsInVain(record: DeviceRecord, moves: readonly WorkloadChange[]): Violation[] {
  const starts = moves.filter(({ action }) => action === "start" || action === "restart");
  if (starts.length > 0 && findPendingReboot(record)?.drain)
    return [{ code: "DeviceDraining", message: `${record.device.name} is draining for a reboot; try again after it` }];
  return (record.target.drain ? starts : [])
    .filter(({ workload }) => hasNeverStarted(lastStatus(record, workload)))
    .map(({ workload }) => ({ code: "DeviceDraining", message: drainPreventsStart(record.device.name, workload) }));
}

/** `deployments` are those whose revision the request is about. */
function pinWarnings(device: string, { pins }: Catalog, deployments: ReadonlySet<string>): string[] {
  return pinsOf(pins, device)
    .filter(({ deployment }) => deployments.has(deployment))
    .map((pin) => `it is pinned, so ${pin.deployment} stays on ${describePinnedRevision(pin)}`);
}

type Effects = Pick<DevicePlan, "moves" | "drainEffects" | "stops" | "warnings" | "violations">;

function planEffects(
  before: DeviceRecord,
  after: DeviceState,
  prepared: PreparedChange,
  options: PlanOptions,
): Effects {
  const { applied, running } = options;
  const admitting = Object.entries(running).flatMap(([key, one]) => (hasAdmitted(one, before.device.name) ? [] : key));
  const unapplied = withUnappliedChanges(
    before,
    after.target,
    describeChanges(before.target, after.target),
    new Set(admitting),
  );
  const moves = withOpeningTimes(
    before,
    after.target,
    withDeferredChanges(before, after.target, unapplied, prepared.at),
    prepared.at,
  );
  const drainEffects = listDrainEffects(before, after.target, moves);
  const warnings = [
    ...jobWarnings(before, after, moves),
    ...oldAgentWarnings(before, moves, prepared.catalog, options),
    ...pinWarnings(before.device.name, prepared.catalog, new Set([...applied, ...prepared.rollouts.map(eventKey)])),
    ...awaitedRolloutWarnings(before, after, prepared.catalog),
  ];
  const mistakes = targetWarnings(after.target);
  const known = mistakes.length > 0 ? targetWarnings(before.target) : [];
  warnings.push(...mistakes.filter((warning) => !known.includes(warning)));

  const violations = startsInVain(before, moves);
  // A device that is over a limit already must still accept the changes that bring it back under.
  const wasOverLimit = before.target.blocks.some(({ cause }) => cause === "limit");
  for (const { workload, deployments, cause, reason, change } of after.target.blocks) {
    if (change !== prepared.change && !deployments.some((name) => applied.has(name))) continue;
    if (cause !== "limit" || wasOverLimit) warnings.push(`${workload} is blocked: ${reason}`);
    else if (violations.length === 0) violations.push({ code: "LimitExceeded", message: reason });
  }
  if (prepared.secret?.type === "delete")
    for (const message of describeSecretUses(prepared.secret.name, before.target))
      violations.push({ code: "SecretInUse", message });
  const cycle = findDependencyCycle(after.target);
  if (cycle && !findDependencyCycle(before.target))
    violations.push({ code: "DependencyCycle", message: describeCycle(cycle) });
  return { moves, drainEffects, stops: listStops(before, [...moves, ...drainEffects]), warnings, violations };
}

/** `catalog` is the current one. */
export function planDevice(
  before: DeviceRecord,
  catalog: Catalog,
  prepared: PreparedChange,
  options: PlanOptions,
): DevicePlan {
  const { name, enrollment } = before.device;
  const matching = (device: Device, { revisions }: Catalog): Deployment[] =>
    matchingRevisions(
      device,
      revisions.filter(({ deployment }) => options.applied.has(deployment.name)),
    ).map(({ deployment }) => deployment);
  const plan: DevicePlan = {
    device: name,
    moves: [],
    drainEffects: [],
    stops: [],
    matchedBefore: [],
    matchedAfter: [],
    warnings: [],
    violations: [],
    refusals: [],
  };

  if (prepared.edits.get(name)?.type === "forget") {
    const left = enrollment ? before.target.placements.length : 0;
    if (left > 0) plan.warnings.push(`${plural(left, "container")} will be left running, out of Drover's reach`);
    if (isDamaged(before)) plan.warnings.push("any containers that it has will be left running, out of Drover's reach");
    return plan;
  }
  if (isDamaged(before) || before.error?.reason === "ComputeFailed")
    return { ...plan, warnings: [`it will not get this change yet, because ${before.error?.message}`] };

  const after = applyChange(before, prepared);
  const effects = planEffects(before, after, prepared, options);
  const matched = matching(after.device, prepared.catalog);
  return Object.assign(plan, effects, {
    images: options.listsImages ? findImageNeeds(before, after.target, effects.moves) : undefined,
    matchedBefore: matching(before.device, catalog).map((deployment) => deployment.name),
    matchedAfter: matched.map((deployment) => deployment.name),
    policyMatches: matched.flatMap((deployment) => listPolicyMatches(deployment, after.device)),
    refusals: effects.violations.map(({ message }) => message),
  });
}
