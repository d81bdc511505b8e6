import type { Catalog } from "../catalog/catalog.ts";
import { matchingRevisions } from "../catalog/matching.ts";
import { describeCycle, findCycle } from "../documents/workload/dependency-cycles.ts";
import { isJob } from "../documents/workload/policies.ts";
import type { DeviceRecord } from "../status/device-record.ts";
import type { WorkloadStatus } from "../status/device-status.ts";
import { applyChange, type DeviceState, type PreparedChange } from "../target/apply-change.ts";
import { changesBetween, diff, type WorkloadChange } from "../target/diff.ts";
import type { Target } from "../target/target.ts";
import { describeFieldChange } from "../util/field-changes.ts";
import { plural } from "../util/text.ts";
import { portClashes } from "./port-clashes.ts";

/** What a change would do to one device. */
export type DevicePlan = {
  device: string;
  /** `changes` has each of the fields with its two values. */
  workloadChanges: (WorkloadChange & { changes: string[] })[];
  /** The workloads whose running container would stop. */
  stops: string[];
  /** Of the deployments under review, those that match it now and those that would. */
  matchedBefore: string[];
  matchedAfter: string[];
  warnings: string[];
  /** Reasons to refuse the whole change. */
  refusals: string[];
};

function cycleIn(target: Target): string[] | undefined {
  return findCycle(new Map(target.placements.map(({ name, resolved }) => [name, resolved.settings])));
}

function missingDependencies({ placements }: Target): string[] {
  const snapshot = new Map(placements.map(({ name, resolved }) => [name, resolved.inputs]));
  return placements.flatMap(({ name, resolved }) =>
    Object.entries(resolved.settings.dependsOn ?? {}).flatMap(([dependency, condition]) => {
      if (dependency.includes("/")) return [];
      const inputs = snapshot.get(dependency);
      if (!inputs) return `${name} depends on ${dependency}, which no deployment puts there`;
      const unchecked = condition === "healthy" && !("healthcheck" in inputs);
      return unchecked
        ? `${name} waits for ${dependency} to be healthy, which has no healthcheck and so only has to run`
        : [];
    }),
  );
}

function usesOf(name: string, { placements, logins = {} }: Target): string[] {
  const users = placements.filter(({ resolved }) => resolved.secrets.some(({ secret }) => secret === name));
  const registries = Object.keys(logins).filter((registry) => logins[registry]?.secret === name);
  const uses = [
    ...users.map((user) => `by ${user.name}`),
    ...registries.map((registry) => `for images from ${registry}`),
  ];
  return uses.map((use) => `the secret ${name} is in use ${use}`);
}

/** By the last report, also of a device that is offline: it will stop them when it returns. */
function stopsOf(
  { target, status }: DeviceRecord,
  after: Target,
  workloadChanges: readonly WorkloadChange[],
): string[] {
  const changed = workloadChanges
    .filter(({ action }) => !["create", "update", "start"].includes(action))
    .map(({ workload }) => workload);
  const drained =
    after.drain && !target.drain
      ? after.placements.filter(({ resolved }) => (resolved.settings.drain ?? "stop") === "stop")
      : [];
  const going = new Set([...changed, ...drained.map(({ name }) => name)]);
  // With a digest, a container is there: perhaps the old one, behind a pull or a wait.
  const isUp = ({ state, digest }: WorkloadStatus): boolean =>
    state === "running" || (digest !== undefined && ["pending", "pulling", "waiting"].includes(state));
  return status.report?.workloads.filter((row) => going.has(row.name) && isUp(row)).map(({ name }) => name) ?? [];
}

/** Only a drain waits for a job. */
function jobsCutShort({ target, status }: DeviceRecord, workloadChanges: readonly WorkloadChange[]): string[] {
  return workloadChanges.flatMap(({ workload, action }) => {
    const drain = target.placements.find(({ name }) => name === workload)?.resolved.settings.drain;
    const runs = status.report?.workloads.some(({ name, state }) => name === workload && state === "running");
    const cut = isJob(drain) && runs && (action === "remove" || action === "replace");
    return cut ? `the job ${workload} is running, and would be stopped` : [];
  });
}

/** `catalog` is the present one, and `names` the deployments that the operator gave. */
export function planDevice(
  before: DeviceRecord,
  catalog: Catalog,
  step: PreparedChange,
  names: ReadonlySet<string>,
): DevicePlan {
  const after = applyChange(before, step);
  const matched = (state: DeviceState, { revisions }: Catalog): string[] =>
    matchingRevisions(
      state.device,
      revisions.filter(({ deployment }) => names.has(deployment.name)),
    ).map(({ deployment }) => deployment.name);
  const review: DevicePlan = {
    device: before.device.name,
    workloadChanges: [],
    stops: [],
    matchedBefore: matched(before, catalog),
    matchedAfter: matched(after, step.catalog),
    warnings: [],
    refusals: [],
  };
  if (after.device.phase === "deleted") {
    const left = before.device.enrollment ? before.target.placements.length : 0;
    if (left > 0) review.warnings.push(`${plural(left, "container")} will be left running, out of Drover's reach`);
    return review;
  }

  review.workloadChanges = diff(before.target, after.target).map((workloadChange) => {
    const [from, to] = [before, after].map(({ target }) =>
      target.placements.find(({ name }) => name === workloadChange.workload),
    );
    return {
      ...workloadChange,
      changes: from && to ? changesBetween(from.resolved, to.resolved).map(describeFieldChange) : [],
    };
  });
  review.stops = stopsOf(before, after.target, review.workloadChanges);
  if (after.device.phase === "active") review.warnings.push(...jobsCutShort(before, review.workloadChanges));
  const [known, found] = [before, after].map(({ target }) => [...missingDependencies(target), ...portClashes(target)]);
  review.warnings.push(...(found ?? []).filter((warning) => !known?.includes(warning)));
  for (const { workload, deployments, cause, reason, change } of after.target.blocks) {
    const isNew = change === step.change;
    if (!isNew && !deployments.some((name) => names.has(name))) continue;
    // A device that is already over a limit must stay open to the changes that bring it back under.
    const newlyOver = cause === "limit" && !before.target.blocks.some((block) => block.cause === "limit");
    const [list, text] = newlyOver ? [review.refusals, reason] : [review.warnings, `${workload} is blocked: ${reason}`];
    if (!list.includes(text)) list.push(text);
  }
  if (step.secret?.type === "delete") review.refusals.push(...usesOf(step.secret.name, before.target));
  const cycle = cycleIn(after.target);
  if (cycle && !cycleIn(before.target)) review.refusals.push(describeCycle(cycle));
  return review;
}
