import { compileConstraint } from "../constraint/compile.ts";
import { type Deployment, replacedBy } from "../documents/deployment/deployment.ts";
import { memoize } from "../util/records.ts";
import type { DeploymentRevision } from "./catalog.ts";
import { allProperties, type Device } from "./device.ts";

const namedDevices = memoize(({ devices }: Deployment) => new Set(devices));

export function selects(deployment: Deployment, device: Device, properties = allProperties(device)): boolean {
  const { where, devices } = deployment;
  if (where !== undefined) return compileConstraint(where)(properties);
  return !devices || namedDevices(deployment).has(device.name);
}

/**
 * A deployment matches a device if it selects the device and the device accepts it. A deployment that another matching
 * one `replaces` is left out.
 */
export function matchingRevisions(device: Device, revisions: readonly DeploymentRevision[]): DeploymentRevision[] {
  if (device.phase !== "active") return [];
  const accepts = device.declaration?.accepts === undefined ? undefined : compileConstraint(device.declaration.accepts);
  const properties = allProperties(device);
  const matching = revisions.filter(
    ({ deployment }) => selects(deployment, device, properties) && (accepts?.(deployment.properties ?? {}) ?? true),
  );
  const replaced = matching.flatMap(({ deployment }) => replacedBy(deployment));
  return matching.filter(({ deployment }) => !replaced.includes(deployment.name));
}
