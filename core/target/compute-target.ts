import { Refusal } from "../errors.ts";
import { limits } from "../limits.ts";
import { type Device, propertiesOf } from "../model/device.ts";
import type { Deployment } from "../model/documents.ts";
import type { Properties } from "../model/properties.ts";
import { ecrLogin, ecrRegionOf, registryOf, type Secrets, type SecretUse, secretPrefix } from "../model/secrets.ts";
import type { Workload } from "../model/workload.ts";
import { compareText, memoised, own, sortedUnique } from "../records.ts";
import { heldDeployments } from "../rollout/hold.ts";
import { someOf } from "../text.ts";
import { type Catalog, type Listing, matchingListings } from "./catalog.ts";
import { type Ruling, rulingsOn } from "./drain-rules.ts";
import { type LookUp, MissingSecret, resolveWorkload, withRuling } from "./resolve.ts";
import { type Inputs, imagesOf, secretsOf } from "./spec.ts";
import { type Block, byName, type Logins, type Placement, type Target } from "./target.ts";

type Offer = Listing & { workload: Workload };
type Resolver = { lookUp: LookUp; rulingOf(workload: Workload): Ruling | undefined };

const workloadsOf = memoised(({ workloads }: Deployment) => Object.entries(workloads));
const secretsIn = memoised(secretsOf);

/** For each workload name, the offers of the highest priority. */
function bestOffers(listings: readonly Listing[]): Map<string, Offer[]> {
  const offers = new Map<string, Offer[]>();
  for (const { source, deployment } of listings) {
    for (const [name, workload] of workloadsOf(deployment)) {
      const rivals = offers.get(name);
      const lead = rivals ? (deployment.priority ?? 0) - (rivals[0]?.deployment.priority ?? 0) : 1;
      if (lead > 0) offers.set(name, [{ source, deployment, workload }]);
      else if (lead === 0) rivals?.push({ source, deployment, workload });
    }
  }
  return offers;
}

function lookUpIn(device: Device, secrets: Secrets): LookUp {
  let properties: Properties | undefined;
  return (reference) => {
    if (reference.startsWith(secretPrefix)) return own(secrets, reference.slice(secretPrefix.length))?.version;
    if (reference === "device.name") return device.name;
    properties ??= propertiesOf(device);
    return own(properties, reference.slice("properties.".length))?.toString();
  };
}

function place(
  device: Device,
  { lookUp, rulingOf }: Resolver,
  name: string,
  offers: Offer[],
  before: Placement | undefined,
): Placement | Block {
  const deployments = offers.map((offer) => offer.deployment.name);
  const env = own(device.declaration?.env, name);
  let candidates: Placement[];
  try {
    candidates = offers.map(({ source, deployment, workload }) => {
      return {
        name,
        deployment: deployment.name,
        source,
        resolved: withRuling(resolveWorkload(workload, env, lookUp), workload, rulingOf(workload)),
      };
    });
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    if (error instanceof MissingSecret) return { workload: name, deployments, cause: "secret", reason: error.message };
    return { workload: name, deployments, cause: "template", reason: `unresolved template: ${error.message}` };
  }
  const chosen = candidates.find((candidate) => candidate.deployment === before?.deployment) ?? candidates[0];
  const agrees = ({ resolved }: Placement): boolean =>
    resolved.hash === chosen?.resolved.hash && resolved.settingsHash === chosen.resolved.settingsHash;
  if (!chosen || !candidates.every(agrees)) {
    const reason = `conflict: ${someOf(deployments)} define it differently at the same priority`;
    return { workload: name, deployments, cause: "conflict", reason };
  }
  // An edit elsewhere in the deployment gives it a new source. Keeping the old one saves a write.
  if (before?.deployment === chosen.deployment && agrees(before)) return before;
  if (!before?.order) return chosen;
  const { forced, ...lasting } = before.order;
  const order = chosen.resolved.hash === before.resolved.hash ? before.order : lasting;
  return Object.keys(order).length > 0 ? { ...chosen, order } : chosen;
}

function exceededLimit(placements: readonly Placement[]): string | undefined {
  if (placements.length > limits.workloads) {
    return `${placements.length} workloads are over the limit of ${limits.workloads} per device`;
  }
  const secrets = new Set<string>();
  for (const { resolved } of placements) for (const { version } of secretsIn(resolved.inputs)) secrets.add(version);
  if (secrets.size > limits.secretsPerDevice)
    return `${secrets.size} secrets are over the limit of ${limits.secretsPerDevice} per device`;
  const bytes = placements.reduce((sum, { resolved }) => sum + resolved.bytes, 0);
  return bytes > limits.targetBytes ? "the target is over the limit of 1 MiB per device" : undefined;
}

/** By secrets, and then by inputs. */
const loginsIn = memoised((secrets: Secrets) =>
  memoised((inputs: Inputs) =>
    imagesOf(inputs)
      .map(registryOf)
      .flatMap((registry): [string, SecretUse][] => {
        const [secret, entry] = Object.entries(secrets).find(([, candidate]) => candidate.registry === registry) ?? [];
        if (secret && entry) return [[registry, { secret, version: entry.version }]];
        return ecrRegionOf(registry) ? [[registry, { secret: "", version: ecrLogin }]] : [];
      }),
  ),
);

function loginsFor(placements: readonly Placement[], secrets: Secrets): Logins | undefined {
  const logins: [string, SecretUse][] = [];
  for (const { resolved } of placements) logins.push(...loginsIn(secrets)(resolved.inputs));
  return logins.length > 0 ? Object.fromEntries(logins.sort(([a], [b]) => compareText(a, b))) : undefined;
}

/** What a device should run. `previous` is what it keeps wherever the answer is unclear. */
export function computeTarget(device: Device, catalog: Catalog, previous: Target): Target {
  const before = byName(previous.placements);
  const placements: Placement[] = [];
  const blocks: Block[] = [];
  const held = heldDeployments(device, catalog, previous);
  const offered = bestOffers(matchingListings(device, catalog.listings));
  const resolver = { lookUp: lookUpIn(device, catalog.secrets), rulingOf: rulingsOn(device, catalog.rules) };
  for (const name of sortedUnique([...offered.keys(), ...before.keys()])) {
    const [offers = [], kept] = [offered.get(name), before.get(name)];
    // A rollout that has not admitted the device holds what its deployment supplies, or is to supply.
    if (held.has(kept?.deployment ?? "") || offers.some(({ deployment }) => held.has(deployment.name))) {
      if (kept) placements.push(kept);
      continue;
    }
    if (offers.length === 0) continue;
    // A draining device takes nothing new, and catches up when it is undrained.
    if (device.drain && !kept) continue;
    const result = place(device, resolver, name, offers, kept);
    if ("resolved" in result) {
      placements.push(device.drain && kept && kept.resolved.hash !== result.resolved.hash ? kept : result);
    } else {
      blocks.push(result);
      if (kept) placements.push(kept);
    }
  }

  const drain = device.life === "retiring" ? { ...device.drain, retire: true } : device.drain;
  const reason = exceededLimit(placements);
  if (!reason) return { placements, blocks, drain, logins: loginsFor(placements, catalog.secrets) };
  const after = byName(placements);
  for (const name of sortedUnique([...before.keys(), ...after.keys()])) {
    const placement = after.get(name) ?? before.get(name);
    if (!placement || after.get(name) === before.get(name)) continue;
    blocks.push({ workload: name, deployments: [placement.deployment], cause: "limit", reason });
  }
  return {
    placements: previous.placements,
    blocks: blocks.sort((a, b) => compareText(a.workload, b.workload)),
    drain,
    logins: loginsFor(previous.placements, catalog.secrets),
  };
}
