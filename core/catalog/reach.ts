/** Works out which devices a change to some deployments can concern, so that no others have to be read. */

import * as z from "zod";
import { compileConstraint } from "../constraint/compile.ts";
import type { Properties } from "../constraint/values.ts";
import type { Deployment } from "../documents/deployment/deployment.ts";
import { sameValue } from "../util/digest.ts";
import { memoize, own, sortedUnique } from "../util/records.ts";
import { type Catalog, type DeploymentRevision, findRevision } from "./catalog.ts";

import { baselinesOf, isActive, listBaselineDigests, rolloutDeployment } from "./rollout-state.ts";

/** The named devices, and those that match any of the constraints. Undefined stands for the whole fleet. */
export const Reach = z.object({ names: z.array(z.string()).readonly(), where: z.array(z.string()).readonly() });
export type Reach = z.infer<typeof Reach>;

/** The current revisions, and those that a rollout keeps on the devices that it has not admitted. */
function listRevisionsInUse({ revisions, baselines, rollouts }: Catalog): DeploymentRevision[] {
  return [...revisions, ...listBaselineDigests(rollouts).flatMap((digest) => own(baselines, digest) ?? [])];
}

/** The constraints by which the catalog selects devices. The table has an index of the devices that match each. */
export const listSelectors = memoize(
  (catalog: Catalog): ReadonlySet<string> =>
    new Set(listRevisionsInUse(catalog).flatMap(({ deployment }) => deployment.where ?? [])),
);

export function matchingSelectors(selectors: Iterable<string>, properties: Properties): string[] {
  return [...selectors].filter((where) => compileConstraint(where)(properties));
}

export function joinReaches(...reaches: readonly (Reach | undefined)[]): Reach | undefined {
  if (!reaches.every((reach) => reach !== undefined)) return undefined;
  return {
    names: sortedUnique(reaches.flatMap(({ names }) => names)),
    where: sortedUnique(reaches.flatMap(({ where }) => where)),
  };
}

/** Returns true only if it can tell without knowing the devices. */
export function includesReach(outer: Reach | undefined, inner: Reach | undefined): boolean {
  return sameValue(joinReaches(outer, inner), joinReaches(outer));
}

const namesOf = memoize(({ names }: Reach) => new Set(names));

export function isWithin(reach: Reach | undefined, device: string, properties: Properties): boolean {
  return !reach || namesOf(reach).has(device) || matchingSelectors(reach.where, properties).length > 0;
}

export const reachOfNames = (names: readonly string[]): Reach => ({ names, where: [] });

/** A deployment or an operation with neither `where` nor `devices` is for the whole fleet. */
export function reachOfSelector({ where, devices }: Pick<Deployment, "where" | "devices">): Reach | undefined {
  return where === undefined ? devices && reachOfNames(devices) : { names: [], where: [where] };
}

/** A pinned revision can select other devices than the current one does, so those devices are named. */
function listStrayPins(catalog: Catalog, deployments: ReadonlySet<string>): string[] {
  const selector = (revision: DeploymentRevision | undefined): unknown => [
    revision?.deployment.where,
    revision?.deployment.devices,
  ];
  return Object.values(catalog.pins)
    .filter(({ deployment }) => deployments.has(deployment))
    .filter(
      (pin) =>
        !sameValue(
          selector(own(catalog.baselines, pin.revisionDigest)),
          selector(findRevision(catalog, pin.deployment)),
        ),
    )
    .flatMap(({ devices }) => devices);
}

/** Returns every device that runs these deployments, or could, under any of the catalogs. */
export function reachOfDeployments(catalogs: readonly Catalog[], deployments: Iterable<string>): Reach | undefined {
  const wanted = new Set(deployments);
  const reaches = catalogs.flatMap((catalog) => {
    const selectors = listRevisionsInUse(catalog)
      .filter(({ deployment }) => wanted.has(deployment.name))
      .map(({ deployment }) => reachOfSelector(deployment));
    const rollouts = Object.entries(catalog.rollouts).filter(
      ([key, one]) => wanted.has(rolloutDeployment(key)) && isActive(one),
    );
    // A rollout can withhold a device's new properties. One of release 0.1.0 does not say what its devices run.
    const withheld = rollouts.map(([, rollout]) => {
      if (!rollout.overtaken) return undefined;
      return reachOfNames(baselinesOf(rollout).flatMap(({ devices = {} }) => Object.keys(devices)));
    });
    return [...selectors, ...withheld, reachOfNames(listStrayPins(catalog, wanted))];
  });
  return joinReaches(...reaches);
}
