import * as z from "zod";
import type { Catalog } from "../catalog/catalog.ts";
import type { Device } from "../catalog/device.ts";
import { matchingRevisions } from "../catalog/matching.ts";
import { describeCycle, findCycle } from "../documents/workload/dependency-cycles.ts";
import { type DeviceRecord, isDamaged } from "../status/device-record.ts";
import { hasRunningContainer } from "../status/running-container.ts";
import { applyChange, type DeviceState, type PreparedChange } from "../target/apply-change.ts";
import { changesBetween, diff, WorkloadChange } from "../target/diff.ts";
import { findPlacement, type Target } from "../target/target.ts";
import { describeFieldChange } from "../util/field-changes.ts";
import { plural } from "../util/text.ts";
import { interruptedJobs, targetWarnings } from "./warnings.ts";

/** A reason to refuse the whole change. */
const Violation = z.object({ code: z.enum(["DependencyCycle", "SecretInUse", "LimitExceeded"]), message: z.string() });
type Violation = z.infer<typeof Violation>;

/** What a change would do to one device. */
export const DevicePlan = z.object({
  device: z.string(),
  moves: z
    .array(WorkloadChange.extend({ changes: z.array(z.string()) }))
    .describe("The changes to its workloads. `changes` has each of `fields` with its old and new value."),
  stops: z.array(z.string()).describe("The workloads whose running container would stop."),
  matchedBefore: z.array(z.string()).describe("Which of the applied deployments match the device now."),
  matchedAfter: z.array(z.string()).describe("Which of them would match it."),
  warnings: z.array(z.string()),
  violations: z.array(Violation),
  refusals: z.array(z.string()).describe("The messages of `violations`."),
});
export type DevicePlan = z.infer<typeof DevicePlan>;

function findDependencyCycle(target: Target): string[] | undefined {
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
function listStops({ target, status }: DeviceRecord, after: Target, changes: readonly WorkloadChange[]): string[] {
  const stopped = changes.filter(({ action }) => !["create", "update", "start"].includes(action));
  const startsDrain = after.drain && !target.drain;
  const drained = startsDrain
    ? after.placements.filter(({ resolved }) => (resolved.settings.drain ?? "stop") === "stop")
    : [];
  const names = new Set([...stopped.map(({ workload }) => workload), ...drained.map(({ name }) => name)]);
  return (
    status.report?.workloads.filter((row) => names.has(row.name) && hasRunningContainer(row)).map(({ name }) => name) ??
    []
  );
}

function describeChanges(before: Target, after: Target): DevicePlan["moves"] {
  return diff(before, after).map((change) => {
    const [from, to] = [findPlacement(before, change.workload), findPlacement(after, change.workload)];
    return {
      ...change,
      changes: from && to ? changesBetween(from.resolved, to.resolved).map(describeFieldChange) : [],
    };
  });
}

type Effects = Pick<DevicePlan, "moves" | "stops" | "warnings" | "violations">;

function planEffects(
  before: DeviceRecord,
  after: DeviceState,
  prepared: PreparedChange,
  applied: ReadonlySet<string>,
): Effects {
  const moves = describeChanges(before.target, after.target);
  const warnings = after.device.phase === "active" ? interruptedJobs(before, moves) : [];
  const knownWarnings = targetWarnings(before.target);
  warnings.push(...targetWarnings(after.target).filter((warning) => !knownWarnings.includes(warning)));

  const violations: Violation[] = [];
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
  return { moves, stops: listStops(before, after.target, moves), warnings, violations };
}

/** `catalog` is the current one, and `applied` names the deployments in the operator's request. */
export function planDevice(
  before: DeviceRecord,
  catalog: Catalog,
  prepared: PreparedChange,
  applied: ReadonlySet<string>,
): DevicePlan {
  const { name, enrollment } = before.device;
  const matching = (device: Device, { revisions }: Catalog): string[] =>
    matchingRevisions(
      device,
      revisions.filter(({ deployment }) => applied.has(deployment.name)),
    ).map(({ deployment }) => deployment.name);
  const plan: DevicePlan = {
    device: name,
    moves: [],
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
  const effects = planEffects(before, after, prepared, applied);
  return {
    ...plan,
    ...effects,
    matchedBefore: matching(before.device, catalog),
    matchedAfter: matching(after.device, prepared.catalog),
    refusals: effects.violations.map(({ message }) => message),
  };
}
