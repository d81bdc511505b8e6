/**
 * Reconciles one device. An error that concerns only this device is recorded on it, and its shard goes on. The record
 * says which change the device has reached, and `sweep` requests retries, which replay the changes after that one.
 */

import type { Catalog } from "../../core/catalog/catalog.ts";
import type { Enrollment } from "../../core/catalog/device.ts";
import { DeviceError } from "../../core/catalog/device-error.ts";
import { isDamaged, type RecordedError } from "../../core/status/device-record.ts";
import {
  applyChange,
  type DeviceState,
  type PreparedChange,
  stateAfterDeletion,
} from "../../core/target/apply-change.ts";
import { computeTarget } from "../../core/target/sections.ts";
import { updateTargetState } from "../../core/target/target-state.ts";
import { sameValue } from "../../core/util/digest.ts";
import { findLastEnrollment } from "../enrollment/revocations.ts";
import type { Services } from "../services.ts";
import { type Head, readMissedChanges } from "../store/changes.ts";
import type { IndexUpdate } from "../store/device-index.ts";
import type { StoredRecord } from "../store/device-record.ts";
import type { RecomputeRequest } from "../store/items.ts";
import { keys } from "../store/keys.ts";
import { type Delivery, deliver, firstResendMs } from "./deliver.ts";

/** The changes after `after`, up to and including `upTo`. `catalog` is that of the last one. */
export type Batch = {
  head: Head;
  after: number;
  upTo: number;
  changes: readonly PreparedChange[];
  catalog: Catalog;
  index: IndexUpdate;
};

async function recordFailure(
  services: Services,
  stored: StoredRecord,
  { reason, message }: RecordedError,
  after: number,
): Promise<true> {
  const { table } = services.store;
  const { name } = stored.device;
  const known = stored.failure?.body;
  if (known?.message !== message)
    services.log.error("could not reconcile a device", { device: name, reason, error: new Error(message) });
  if (!known) await table.put(keys.reconcileRetry(name), { resends: 0, dueAt: services.now() + firstResendMs });
  const failure = { reason, message, after, since: known?.since ?? services.now() };
  if (!sameValue(failure, known)) await table.put(keys.failure(name), failure);
  return true;
}

type Compute = typeof computeTarget;

function applyChanges(
  start: DeviceState,
  changes: readonly PreparedChange[],
  compute: Compute,
): Pick<Delivery, "next" | "endedEnrollments"> {
  let next = start;
  const endedEnrollments: Enrollment[] = [];
  for (const change of changes) {
    const { enrollment } = next.device;
    next = applyChange(next, change, compute);
    if (enrollment && enrollment.certificateId !== next.device.enrollment?.certificateId)
      endedEnrollments.push(enrollment);
  }
  return { next, endedEnrollments };
}

function recompute(
  state: DeviceState,
  { catalog, upTo }: Batch,
  request: RecomputeRequest,
  compute: Compute,
  now: number,
): DeviceState {
  const { facts = state.device.facts, divergedRevision = -1 } = request;
  const device = sameValue(facts, state.device.facts) ? state.device : { ...state.device, facts };
  const target = updateTargetState(state.target, compute(device, catalog, state.target), { at: now });
  const revision = Math.max(target.revision, divergedRevision + 1);
  if (device === state.device && target === state.target && revision === target.revision) return state;
  // The target is written even if only the facts have changed, so that a replay does not apply old catalogs to new facts.
  return { ...state, device, target: { ...target, revision }, targetAt: upTo };
}

type Outcome = { isChanged: boolean; error?: DeviceError };

/** Returns an error that did not keep the device's state from being stored. Throws a DeviceError that did. */
async function update(
  services: Services,
  stored: StoredRecord,
  batch: Batch,
  request?: RecomputeRequest,
): Promise<Outcome> {
  const { store, now } = services;
  let computeError: DeviceError | undefined;
  // If the target cannot be computed, the device keeps the one that it has. Edits and stops still apply.
  const compute: Compute = (device, catalog, previous, immediate) => {
    try {
      computeError = undefined;
      return computeTarget(device, catalog, previous, immediate);
    } catch (error) {
      computeError = error as DeviceError;
      return previous;
    }
  };
  const missed = await readMissedChanges(store, batch.head, stored, batch.after);
  let { next, endedEnrollments } = applyChanges(stored, [...missed, ...batch.changes], compute);
  // A worker that has fallen behind another must not recompute against its older catalog.
  const isAtBatch = Math.max(next.deviceAt, next.targetAt) <= batch.upTo;
  const needsRecompute =
    stored.failure !== undefined || (request !== undefined && next.device.enrollment !== undefined);
  const recomputes = needsRecompute && isAtBatch;
  if (recomputes) next = recompute(next, batch, request ?? {}, compute, now());
  const factsVersion = (recomputes ? request?.factsVersion : undefined) ?? stored.factsVersion;
  const mayBeRetry = recomputes || (!request && stored.targetAt > batch.after);
  // An earlier attempt may have written the device, and died before the indexes were flushed.
  const mayBeUnflushed = stored.failure !== undefined || request !== undefined || stored.deviceAt > batch.after;
  // Or it had a shorter batch, and indexed an edit that a later one takes back.
  const isUncertain = mayBeUnflushed || batch.changes.filter(({ edits }) => edits.has(stored.device.name)).length > 1;
  if (next.deviceAt <= batch.upTo)
    await batch.index.note(stored.device, next.device, isUncertain, request && factsVersion);
  const isByChange = batch.changes.length > 0;
  const delivery = { stored, next, factsVersion, endedEnrollments, mayBeRetry, isByChange };
  const error = (await deliver(services, delivery)) ?? computeError;
  return { isChanged: Math.max(next.deviceAt, next.targetAt) > batch.after, error };
}

/** A damaged device can only be deleted. Returns false if the batch does not do that. */
async function deleteDamaged(services: Services, stored: StoredRecord, batch: Batch): Promise<boolean> {
  const { name } = stored.device;
  const deleted = stateAfterDeletion(name, batch.changes);
  if (!deleted) return false;
  const enrollment =
    stored.device.enrollment ?? (await findLastEnrollment(services, batch.head, name, deleted.deviceAt));
  const { next, endedEnrollments } = applyChanges(deleted, batch.changes, computeTarget);
  await batch.index.note(stored.device, next.device, true);
  // The placeholder's revision may equal the new one by chance, so it is replaced with one that cannot.
  const placeholder = { ...stored, target: { ...stored.target, revision: -1 } };
  await deliver(services, {
    stored: placeholder,
    next,
    endedEnrollments: [enrollment ?? [], endedEnrollments].flat(),
    mayBeRetry: true,
    isByChange: true,
  });
  return true;
}

/** Returns false if the batch has left the device's record as it was, in this attempt and in any earlier one. */
export async function reconcileDevice(
  services: Services,
  stored: StoredRecord,
  batch: Batch,
  request?: RecomputeRequest,
): Promise<boolean> {
  const { failure, error: damage } = stored;
  const reached = failure?.body.after ?? batch.after;
  const hasLaterFacts = request?.factsVersion !== undefined && request.factsVersion < (stored.factsVersion ?? 0);
  if (reached > batch.upTo || hasLaterFacts) return true;
  try {
    if (damage && isDamaged(stored)) {
      if (!(await deleteDamaged(services, stored, batch)))
        return await recordFailure(services, stored, damage, reached);
    } else {
      const { isChanged, error } = await update(services, stored, batch, request);
      if (error) return await recordFailure(services, stored, error, batch.upTo);
      if (!failure) return isChanged;
    }
  } catch (error) {
    if (!(error instanceof DeviceError)) throw error;
    return recordFailure(services, stored, error, reached);
  }
  if (failure) await services.store.table.delete(failure);
  return true;
}
