import { compileConstraint } from "../constraint/compile.ts";
import { type Device, propertiesOf } from "../model/device.ts";
import type { Deployment } from "../model/documents.ts";
import type { Properties } from "../model/properties.ts";
import type { Secrets } from "../model/secrets.ts";

/** One revision of a deployment. `source` is the digest of its content, under which it is stored. */
export type Listing = { source: string; deployment: Deployment };

/** Every deployment at one change, in order of name, and every secret. */
export type Catalog = { listings: readonly Listing[]; secrets: Secrets };

export const emptyCatalog: Catalog = { listings: [], secrets: {} };

type Selector = (name: string, properties: Properties) => boolean;
const selectors = new WeakMap<Deployment, Selector>();

function selectorOf(deployment: Deployment): Selector {
  let selector = selectors.get(deployment);
  if (!selector) {
    const named = new Set(deployment.devices);
    const where = deployment.where === undefined ? undefined : compileConstraint(deployment.where);
    selector = (name, properties) => deployment.all ?? where?.(properties) ?? named.has(name);
    selectors.set(deployment, selector);
  }
  return selector;
}

/** Matching is two-way: the deployment selects the device, and the device accepts the deployment. */
export function matchingListings(device: Device, listings: readonly Listing[]): Listing[] {
  if (device.life !== "active") return [];
  const properties = propertiesOf(device);
  const accepts = device.declaration?.accepts === undefined ? undefined : compileConstraint(device.declaration.accepts);
  return listings.filter(
    ({ deployment }) =>
      selectorOf(deployment)(device.name, properties) && (accepts?.(deployment.properties ?? {}) ?? true),
  );
}
