import { sameValue } from "../digest.ts";
import type { Device } from "../model/device.ts";
import type { Catalog } from "../target/catalog.ts";
import { computeTarget } from "../target/compute-target.ts";
import { diff, type Move } from "../target/diff.ts";
import { withCommand } from "../target/orders.ts";
import { type Block, emptyTarget, type Target, targetDigest } from "../target/target.ts";
import { type Change, type DeviceEdit, editDevice } from "./change.ts";

/** When something happened to a target. It has no change if the device's own facts caused it. */
export type Occasion = { change?: number; at: number };
export type LoggedMove = Move & Occasion & { revision: number };

/** A target with its past, as far as waits and explanations need it. */
export type TargetState = Omit<Target, "blocks"> & {
  blocks: readonly (Block & { change?: number })[];
  revision: number;
  digest: string;
  moves: readonly LoggedMove[];
};

export const noTarget: TargetState = { ...emptyTarget, revision: 0, digest: targetDigest(emptyTarget), moves: [] };

/** `deviceAt` and `targetAt` are the last change that each is known to include. They are stored apart, so can differ. */
export type DeviceState = { device: Device; deviceAt: number; target: TargetState; targetAt: number };

/** A change, made ready to be folded into many devices. */
export type Step = Occasion & {
  change: number;
  catalog: Catalog;
  edits: ReadonlyMap<string, DeviceEdit>;
  reaches: (device: string) => boolean;
  force: Change["force"];
  secret: Change["secret"];
  /** The change that its moves are put down to. */
  cause: number;
};

export function stepOf(
  change: Pick<Change, "number" | "at" | "devices" | "scope" | "force" | "secret" | "origin">,
  catalog: Catalog,
): Step {
  const named = change.scope === "all" ? undefined : new Set(change.scope);
  const edits = new Map(change.devices.map((edit) => [edit.name, edit]));
  const { number, at, force, secret, origin = number } = change;
  return {
    change: number,
    cause: origin,
    at,
    catalog,
    edits,
    force,
    secret,
    reaches: (device) => named?.has(device) ?? true,
  };
}

const recent = { ms: 3_600_000, moves: 400 };

/** Keeps recent moves for the waits that are under way, and the last move of each present workload. */
function trimMoves(moves: LoggedMove[], target: Target, now: number): LoggedMove[] {
  if (moves.length <= recent.moves && moves.every(({ at }) => now - at < recent.ms)) return moves;
  const last = new Map(moves.map((move) => [move.workload, move]));
  const present = new Set(target.placements.map(({ name }) => last.get(name)));
  return moves.filter(
    (move, i) => present.has(move) || (now - move.at < recent.ms && moves.length - i <= recent.moves),
  );
}

/** Adds what the step itself says to the device's workloads. */
function withOrders(target: Target, before: Target, device: string, { edits, force, at }: Step): Target {
  const edit = edits.get(device);
  if (!force && edit?.type !== "command") return target;
  const hashes = new Map(before.placements.map(({ name, resolved }) => [name, resolved.hash]));
  const placements = target.placements.map((placement) => {
    const { name, deployment, resolved, order } = placement;
    if (edit?.type === "command" && edit.workload === name) {
      return { ...placement, order: withCommand(order, edit.command, at) };
    }
    if (!force || order?.forced || !hashes.has(name)) return placement;
    const concerned = force.devices.includes(device) || force.deployments.includes(deployment);
    return concerned || hashes.get(name) !== resolved.hash
      ? { ...placement, order: { ...order, forced: true } }
      : placement;
  });
  return { ...target, placements };
}

/** Gives `state` itself if nothing differs. The revision rises only if the device has something to hear. */
export function retarget(state: TargetState, next: Target, { change, at }: Occasion): TargetState {
  const blocks = next.blocks.map(
    (block) => state.blocks.find((old) => sameValue({ ...old, change: undefined }, block)) ?? { ...block, change },
  );
  const same = <T>(a: readonly T[], b: readonly T[]): boolean => a.length === b.length && a.every((x, i) => x === b[i]);
  const { placements, drain, logins } = next;
  if (
    same(placements, state.placements) &&
    same(blocks, state.blocks) &&
    sameValue(drain, state.drain) &&
    sameValue(logins, state.logins)
  )
    return state;

  const moved = diff(state, next);
  const digest = targetDigest(next);
  const revision = state.revision + Number(digest !== state.digest);
  const logged = moved.map(({ workload, deployment, action, fields }) => ({
    workload,
    deployment,
    action,
    fields,
    change,
    at,
    revision,
  }));
  const moves = trimMoves(state.moves.concat(logged), next, at);
  return { placements, blocks, drain, logins, revision, digest, moves };
}

/** Takes a device through one change. Folding a change that it already includes does nothing. */
export function foldStep(state: DeviceState, step: Step): DeviceState {
  const { name } = state.device;
  // The device is written after its target, so its change vouches for both.
  if (step.change <= state.deviceAt || !step.reaches(name)) return state;
  let { device, deviceAt, target, targetAt } = state;
  const edit = step.edits.get(name);
  if (edit) [device, deviceAt] = [editDevice(device, edit), step.change];
  if (targetAt < step.change) {
    let next = retarget(target, withOrders(computeTarget(device, step.catalog, target), target, name, step), {
      change: step.cause,
      at: step.at,
    });
    // An empty target is a target, so a new device must get one.
    if (edit?.type === "enroll" && next.revision === target.revision) next = { ...next, revision: next.revision + 1 };
    if (next !== target) [target, targetAt] = [next, step.change];
  }
  return { device, deviceAt, target, targetAt };
}
