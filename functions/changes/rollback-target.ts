import { findRevision } from "../../core/catalog/catalog.ts";
import { isActive, rotatesSecretOnly } from "../../core/catalog/rollout-state.ts";
import type { ChangeRequest } from "../../core/change/change-request.ts";
import type { Rollback } from "../../core/change/prepare-rollout.ts";
import { lastGoodRevision } from "../../core/rollout/good-revisions.ts";
import { NotFoundError } from "../../core/util/errors.ts";
import { own } from "../../core/util/records.ts";
import { readChanges, requireChange } from "../store/changes.ts";
import type { Fleet } from "../store/fleet.ts";
import type { Store } from "../store/store.ts";

/** Finds what `drover rollback` would restore, or returns undefined for any other request. */
export async function findRollback(
  store: Store,
  { head, catalog }: Fleet,
  request: ChangeRequest,
): Promise<Rollback | undefined> {
  if (request.type !== "rollback") return undefined;
  const { deployment: name, to } = request;
  const hint = `"drover history ${name}" shows its past`;
  if (to !== undefined) {
    const revision = findRevision(await store.catalogs.at((await requireChange(store, head, to)).index), name);
    if (!revision) throw new NotFoundError(`there was no deployment ${name} at change ${to}; ${hint}`);
    return { to: revision };
  }
  const rollout = own(catalog.rollouts, name);
  if (isActive(rollout) && rotatesSecretOnly(rollout)) return { to: undefined };
  const beforeRollout = isActive(rollout) ? rollout.rollbackTarget.revisionDigest : undefined;
  const digest = beforeRollout ?? lastGoodRevision(await readChanges(store, head, 0, head.change.number), name);
  if (!digest) throw new NotFoundError(`${name} has no earlier revision to go back to; ${hint}`);
  return { to: await store.catalogs.revision(digest) };
}
