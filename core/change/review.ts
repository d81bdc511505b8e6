import { describeFieldChange } from "../explain/field-changes.ts";
import type { WorkloadStatus } from "../fleet/status.ts";
import type { DeviceRecord } from "../fleet/views.ts";
import { describeCycle, findCycle } from "../model/cycles.ts";
import { isJob } from "../model/policies.ts";
import { type Catalog, matchingListings } from "../target/catalog.ts";
import { changesBetween, diff, type Move } from "../target/diff.ts";
import type { Target } from "../target/target.ts";
import { plural } from "../text.ts";
import { type DeviceState, foldStep, type Step } from "./fold.ts";
import { portClashes } from "./port-clashes.ts";

/** What a change would do to one device. */
export type DeviceReview = {
  device: string;
  /** `changes` has each of the fields with its two values. */
  moves: (Move & { changes: string[] })[];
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
  const present = new Map(placements.map(({ name, resolved }) => [name, resolved.inputs]));
  return placements.flatMap(({ name, resolved }) =>
    Object.entries(resolved.settings.dependsOn ?? {}).flatMap(([dependency, condition]) => {
      if (dependency.includes("/")) return [];
      const inputs = present.get(dependency);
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
function stopsOf({ target, status }: DeviceRecord, after: Target, moves: readonly Move[]): string[] {
  const moved = moves
    .filter(({ action }) => !["create", "update", "start"].includes(action))
    .map(({ workload }) => workload);
  const drained =
    after.drain && !target.drain
      ? after.placements.filter(({ resolved }) => (resolved.settings.drain ?? "stop") === "stop")
      : [];
  const going = new Set([...moved, ...drained.map(({ name }) => name)]);
  // With a digest, a container is there: perhaps the old one, behind a pull or a wait.
  const isUp = ({ state, digest }: WorkloadStatus): boolean =>
    state === "running" || (digest !== undefined && ["pending", "pulling", "waiting"].includes(state));
  return status.report?.workloads.filter((row) => going.has(row.name) && isUp(row)).map(({ name }) => name) ?? [];
}

/** Only a drain waits for a job. */
function jobsCutShort({ target, status }: DeviceRecord, moves: readonly Move[]): string[] {
  return moves.flatMap(({ workload, action }) => {
    const drain = target.placements.find(({ name }) => name === workload)?.resolved.settings.drain;
    const runs = status.report?.workloads.some(({ name, state }) => name === workload && state === "running");
    const cut = isJob(drain) && runs && (action === "remove" || action === "replace");
    return cut ? `the job ${workload} is running, and would be stopped` : [];
  });
}

/** `catalog` is the present one, and `names` the deployments that the operator gave. */
export function reviewDevice(
  before: DeviceRecord,
  catalog: Catalog,
  step: Step,
  names: ReadonlySet<string>,
): DeviceReview {
  const after = foldStep(before, step);
  const matched = (state: DeviceState, { listings }: Catalog): string[] =>
    matchingListings(
      state.device,
      listings.filter(({ deployment }) => names.has(deployment.name)),
    ).map(({ deployment }) => deployment.name);
  const review: DeviceReview = {
    device: before.device.name,
    moves: [],
    stops: [],
    matchedBefore: matched(before, catalog),
    matchedAfter: matched(after, step.catalog),
    warnings: [],
    refusals: [],
  };
  if (after.device.life === "gone") {
    const left = before.device.enrolment ? before.target.placements.length : 0;
    if (left > 0) review.warnings.push(`${plural(left, "container")} will be left running, out of Drover's reach`);
    return review;
  }

  review.moves = diff(before.target, after.target).map((move) => {
    const [from, to] = [before, after].map(({ target }) =>
      target.placements.find(({ name }) => name === move.workload),
    );
    return { ...move, changes: from && to ? changesBetween(from.resolved, to.resolved).map(describeFieldChange) : [] };
  });
  review.stops = stopsOf(before, after.target, review.moves);
  if (after.device.life === "active") review.warnings.push(...jobsCutShort(before, review.moves));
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
