import { compileConstraint } from "../constraint/compile.ts";
import type { Properties } from "../constraint/values.ts";
import { type Deployment, replacedBy } from "../documents/deployment/deployment.ts";
import { memoize } from "../util/records.ts";
import type { DeploymentRevision } from "./catalog.ts";
import { allProperties, type Device } from "./device.ts";

type Selector = (name: string, properties: Properties) => boolean;

const selectorOf = memoize(({ where, devices }: Deployment): Selector => {
  const [constraint, names] = [where === undefined ? undefined : compileConstraint(where), devices && new Set(devices)];
  return (name, properties) => constraint?.(properties) ?? names?.has(name) ?? true;
});

export function selects(deployment: Deployment, device: Device, properties = allProperties(device)): boolean {
  return selectorOf(deployment)(device.name, properties);
}

function matches(deployment: Deployment, device: Device, properties: Properties): boolean {
  const accepts = device.declaration?.accepts;
  return (
    selects(deployment, device, properties) &&
    (accepts === undefined || compileConstraint(accepts)(deployment.properties ?? {}))
  );
}

/**
 * A deployment matches a device if it selects the device and the device accepts it. A deployment that another matching
 * one `replaces` is left out. `deviceFor` returns the device as a deployment sees it, if a rollout makes that differ.
 */
export function matchingRevisions(
  device: Device,
  revisions: readonly DeploymentRevision[],
  deviceFor?: (deployment: string) => Device,
): DeploymentRevision[] {
  if (device.phase !== "active") return [];
  const properties = allProperties(device);
  const matching = revisions.filter(({ deployment }) => {
    const seen = deviceFor?.(deployment.name) ?? device;
    return matches(deployment, seen, seen === device ? properties : allProperties(seen));
  });
  const replaced = matching.flatMap(({ deployment }) => replacedBy(deployment));
  return matching.filter(({ deployment }) => !replaced.includes(deployment.name));
}
