import { digestOf } from "../digest.ts";
import type { SecretUse } from "../model/secrets.ts";
import type { Drain, Order } from "./orders.ts";
import type { Resolved } from "./resolve.ts";

/** A workload that a device should run, and the deployment revision that supplies it. */
export type Placement = { name: string; deployment: string; source: string; resolved: Resolved; order?: Order };

/** A workload that cannot be brought up to date. The device keeps what it runs under that name. */
export type Block = {
  workload: string;
  deployments: string[];
  cause: "conflict" | "template" | "secret" | "limit";
  reason: string;
};

/** For each registry of its images that has one. They are no input, so a new login restarts nothing. */
export type Logins = Readonly<Record<string, SecretUse>>;

/** Both lists are in order of workload name. */
export type Target = { placements: readonly Placement[]; blocks: readonly Block[]; drain?: Drain; logins?: Logins };

export const emptyTarget: Target = { placements: [], blocks: [] };

export function byName(placements: readonly Placement[]): Map<string, Placement> {
  const named = new Map<string, Placement>();
  for (const placement of placements) named.set(placement.name, placement);
  return named;
}

/** Covers what the device is sent and nothing else, so not which deployment supplies a workload. */
export function targetDigest({ placements, drain, logins }: Target): string {
  const workloads = placements.map(({ name, resolved, order }) => [name, resolved.hash, resolved.settingsHash, order]);
  return digestOf({ workloads, drain, logins });
}
