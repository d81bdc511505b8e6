import type { DeploymentRevision } from "../../core/catalog/catalog.ts";
import type { Env } from "../../core/documents/workload/workload.ts";
import type { OperatorOverride } from "../../core/protocol/overrides.ts";
import type { TargetState } from "../../core/target/apply-change.ts";
import type { Placement } from "../../core/target/target.ts";
import type { DrainOverride } from "../../core/target/workloads/drain-overrides.ts";
import { resolveWorkload, withDrainOverride } from "../../core/target/workloads/resolve.ts";
import { own, withoutEmpty } from "../../core/util/records.ts";

/** Enough to resolve the workload again, whatever has since become of the device and the catalog. */
type StoredPlacement = {
  name: string;
  revisionDigest: string;
  hash: string;
  values?: Record<string, string>;
  env?: Env;
  override?: OperatorOverride;
  drainOverride?: DrainOverride;
};

export type StoredTarget = Omit<TargetState, "placements"> & { change: number; placements: StoredPlacement[] };

export function toStored(target: TargetState, change: number): StoredTarget {
  const placements = target.placements.map(
    ({ name, revisionDigest, override, resolved: { hash, values, env, drainOverride } }) =>
      withoutEmpty({ name, revisionDigest, hash, values, env, override, drainOverride }),
  );
  return { ...target, change, placements };
}

export function fromStored(stored: StoredTarget, revisions: ReadonlyMap<string, DeploymentRevision>): TargetState {
  const placements = stored.placements.map(
    ({ name, revisionDigest, values, env, override, drainOverride }): Placement => {
      const deployment = revisions.get(revisionDigest)?.deployment;
      const workload = own(deployment?.workloads, name);
      if (!deployment || !workload) throw new Error(`the deployment ${revisionDigest} lacks the workload ${name}`);
      const resolved = withDrainOverride(
        resolveWorkload(workload, env, (reference) => own(values, reference)),
        workload,
        drainOverride,
      );
      return { name, revisionDigest, deployment: deployment.name, resolved, override };
    },
  );
  const { revision, digest, blocks, workloadChanges, drain, logins } = stored;
  return { revision, digest, blocks, workloadChanges, drain, logins, placements };
}
