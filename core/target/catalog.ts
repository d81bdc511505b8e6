import { compileConstraint } from "../constraint/compile.ts";
import { type Device, propertiesOf } from "../model/device.ts";
import type { Deployment, DrainRule } from "../model/documents.ts";
import type { Properties } from "../model/properties.ts";
import type { Secrets } from "../model/secrets.ts";
import { memoised } from "../records.ts";
import type { Rollout } from "../rollout/rollout.ts";

/** One revision of a deployment. `source` is the digest of its content, under which it is stored. */
export type Listing = { source: string; deployment: Deployment };

/** Every deployment at one change, in order of name, and what goes with them. */
export type Catalog = {
  listings: readonly Listing[];
  secrets: Secrets;
  rules: Readonly<Record<string, DrainRule>>;
  /** These three are by deployment. */
  rollouts: Readonly<Record<string, Rollout>>;
  /** The revisions that failed and were rolled back by themselves. */
  rejected: Readonly<Record<string, readonly string[]>>;
  /** The folder that last applied it, and so may prune it. */
  owners: Readonly<Record<string, string>>;
};

export const emptyCatalog: Catalog = { listings: [], secrets: {}, rules: {}, rollouts: {}, rejected: {}, owners: {} };

const namedBy = memoised(({ devices }: Deployment) => new Set(devices));

function selectsProperties(deployment: Deployment, name: string, properties: Properties): boolean {
  const { where, devices } = deployment;
  if (where !== undefined) return compileConstraint(where)(properties);
  return !devices || namedBy(deployment).has(name);
}

export function selects(deployment: Deployment, device: Device): boolean {
  return selectsProperties(deployment, device.name, propertiesOf(device));
}

export function replacedBy(deployment: Deployment | undefined): string[] {
  return [deployment?.replaces ?? []].flat();
}

/** Matching is two-way: the deployment selects the device, and the device accepts it. One that matches can replace others. */
export function matchingListings(device: Device, listings: readonly Listing[]): Listing[] {
  if (device.life !== "active") return [];
  const accepts = device.declaration?.accepts === undefined ? undefined : compileConstraint(device.declaration.accepts);
  const properties = propertiesOf(device);
  const matching = listings.filter(
    ({ deployment }) =>
      selectsProperties(deployment, device.name, properties) && (accepts?.(deployment.properties ?? {}) ?? true),
  );
  const replaced = matching.flatMap(({ deployment }) => replacedBy(deployment));
  return matching.filter(({ deployment }) => !replaced.includes(deployment.name));
}
