import type { TargetState } from "../../core/change/fold.ts";
import type { Env } from "../../core/model/workload.ts";
import { own, withoutEmpty } from "../../core/records.ts";
import type { Listing } from "../../core/target/catalog.ts";
import type { Ruling } from "../../core/target/drain-rules.ts";
import type { Order } from "../../core/target/orders.ts";
import { resolveWorkload, withRuling } from "../../core/target/resolve.ts";
import type { Placement } from "../../core/target/target.ts";

/** Enough to resolve the workload again, whatever has since become of the device and the catalog. */
type StoredPlacement = {
  name: string;
  source: string;
  hash: string;
  values?: Record<string, string>;
  env?: Env;
  order?: Order;
  ruling?: Ruling;
};

export type StoredTarget = Omit<TargetState, "placements"> & { change: number; placements: StoredPlacement[] };

export function toStored(target: TargetState, change: number): StoredTarget {
  const placements = target.placements.map(({ name, source, order, resolved: { hash, values, env, ruling } }) =>
    withoutEmpty({ name, source, hash, values, env, order, ruling }),
  );
  return { ...target, change, placements };
}

export function fromStored(stored: StoredTarget, listings: ReadonlyMap<string, Listing>): TargetState {
  const placements = stored.placements.map(({ name, source, values, env, order, ruling }): Placement => {
    const deployment = listings.get(source)?.deployment;
    const workload = own(deployment?.workloads, name);
    if (!deployment || !workload) throw new Error(`the deployment ${source} lacks the workload ${name}`);
    const resolved = withRuling(
      resolveWorkload(workload, env, (reference) => own(values, reference)),
      workload,
      ruling,
    );
    return { name, source, deployment: deployment.name, resolved, order };
  });
  const { revision, digest, blocks, moves, drain, logins } = stored;
  return { revision, digest, blocks, moves, drain, logins, placements };
}
