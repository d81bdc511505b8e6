import { emptyCatalog } from "../../core/catalog/catalog.ts";
import { applyChange, toPreparedChange } from "../../core/target/apply-change.ts";
import { initialTargetState } from "../../core/target/target-state.ts";
import { deployment } from "../support/documents.ts";

export const now = 1_000_000;

const device = {
  name: "gw",
  phase: "active",
  properties: {},
  facts: {},
  enrollment: { certificateId: "c", key: "k", at: 0 },
};

export const catalogWith = (tag, fields) => {
  const document = deployment("d", { a: { image: `r.test/a:${tag}` } });
  return { ...emptyCatalog, revisions: [{ revisionDigest: `r${tag}`, deployment: document }], ...fields };
};

const changeTo = (number, catalog, devices = []) =>
  toPreparedChange({ number, at: now - 60_000, devices, scope: "all" }, catalog);

/** A device that got workload `a` in change 1 and a new image in change 2, and then `later`. It reports `row` for `a`. */
export function recordWith({ row, later, online = true, behind = false, ...fields }) {
  const changes = [changeTo(1, catalogWith(1)), changeTo(2, catalogWith(2))];
  if (later) changes.push(changeTo(3, later.catalog ?? catalogWith(2), later.edit && [{ name: "gw", ...later.edit }]));
  const start = { device, deviceAt: 0, target: initialTargetState, targetAt: 0 };
  const state = changes.reduce((before, change) => applyChange(before, change), start);
  const { revision, digest, placements } = state.target;
  const workloads = row
    ? [{ name: "a", hash: placements[0]?.resolved.hash ?? "old", since: now - 30_000, readyMs: 30_000, ...row }]
    : [];
  const report = { epoch: 1, seq: 1, revision: revision - Number(behind), digest, at: now, specMs: 30_000, workloads };
  return { ...state, status: { presence: { online, since: now - 10_000 }, report }, ...fields };
}
