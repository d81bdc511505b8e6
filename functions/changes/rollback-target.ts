import type { DeploymentRevision } from "../../core/catalog/catalog.ts";
import { findRevision } from "../../core/catalog/catalog.ts";
import { isActive, rolloutSubject } from "../../core/catalog/rollout-state.ts";
import type { ChangeRequest } from "../../core/change/change-request.ts";
import { canRollBack, type Rollback } from "../../core/change/prepare-rollback.ts";
import { selectRollouts } from "../../core/change/prepare-rollout.ts";
import { NotFoundError } from "../../core/util/errors.ts";
import { own } from "../../core/util/records.ts";
import { findLastGoodRevision } from "../history/history-index.ts";
import type { Head } from "../store/changes.ts";
import { requireChange } from "../store/changes.ts";
import type { Fleet } from "../store/fleet.ts";
import type { Store } from "../store/store.ts";

const historyHint = (name: string): string => `"drover history ${name}" shows its past`;

export async function readRevisionAt(
  store: Store,
  head: Head,
  name: string,
  change: number,
): Promise<DeploymentRevision> {
  const revision = findRevision(await store.catalogs.at((await requireChange(store, head, change)).index), name);
  if (!revision) throw new NotFoundError(`there was no deployment ${name} at change ${change}; ${historyHint(name)}`);
  return revision;
}

/** Finds what `drover rollback` would restore, or returns undefined for any other request. */
export async function findRollback(
  store: Store,
  { head, catalog }: Fleet,
  request: ChangeRequest,
): Promise<Rollback | undefined> {
  if (request.type !== "rollback") return undefined;
  const { deployment: name, to, secret } = request;
  if (to !== undefined) return { key: name, to: await readRevisionAt(store, head, name, to) };
  const [key = name, rollout] =
    selectRollouts(catalog, name, secret).find(
      ([other, one]) => isActive(one) && rolloutSubject(other).kind !== "restart",
    ) ?? [];
  if (secret !== undefined && !rollout)
    throw new NotFoundError(
      `no rotation of the secret ${secret} is being rolled out to ${name}; set its earlier value instead`,
    );
  if (rollout && canRollBack(rollout))
    return { key, to: own(catalog.baselines, rollout.rollbackTarget.revisionDigest ?? "") };
  if (key !== name)
    throw new NotFoundError(
      `the secret ${rolloutSubject(key).secret} has no earlier value to go back to; --to CHANGE restores an earlier revision, and ${historyHint(name)}`,
    );
  const digest = await findLastGoodRevision(store, head, name);
  if (!digest) {
    const subject = findRevision(catalog, name) ? `${name} has` : `there is no deployment ${name}, and`;
    throw new NotFoundError(`${subject} no earlier revision to go back to; ${historyHint(name)}`);
  }
  return { key, to: await store.catalogs.revision(digest) };
}
