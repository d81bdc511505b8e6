import type { WorkloadSettings } from "../../../core/protocol/workload-spec.ts";
import { asSupported } from "../desired.ts";
import { unmetDependency } from "./start-order.ts";
import type { PlanInput, WorkloadSnapshot } from "./types.ts";

export function stopsBeforePull({ update }: WorkloadSettings): boolean {
  return update === "stop-first" || update === "delete-first";
}

/** For each deployment, a workload that must have its image before any of the deployment's others stops. */
export function pendingPulls(peers: readonly WorkloadSnapshot[]): Map<string, string> {
  const pending = new Map<string, string>();
  for (const { name, desired, settings, awaitsImage } of peers) {
    const deployment = asSupported(desired)?.deployment;
    if (awaitsImage && deployment !== undefined && !stopsBeforePull(settings)) pending.set(deployment, name);
  }
  return pending;
}

/**
 * The workloads that are up and only wait their turn to go down. It is worked out from what each wants, and not from
 * what each has announced, as they all hear of a new target at once and plan one after another.
 */
export function workloadsToStop({ peers, drain }: PlanInput): Map<string, WorkloadSnapshot> {
  const byName = new Map(peers.map((peer) => [peer.name, peer]));
  const pulls = pendingPulls(peers);
  const verdicts = new Map<string, boolean>();

  const isReplacedNow = ({ desired, settings, reserved, locked, awaitsImage }: WorkloadSnapshot): boolean => {
    const spec = asSupported(desired);
    if (!spec || spec.hash === reserved?.hash || (locked && !spec.override.forced)) return false;
    if (stopsBeforePull(settings)) return true;
    if (awaitsImage || settings.update === "hand-over" || pulls.has(spec.deployment ?? "")) return false;
    return !unmetDependency(settings, peers) || Object.keys(settings.dependsOn ?? {}).some(isGoing);
  };
  const decide = (peer: WorkloadSnapshot): boolean => {
    const kept = peer.settings.drain === "keep";
    if (!peer.desired) return !(kept && drain?.retire && drain.force !== "now");
    if (asSupported(peer.desired)?.override.stopped) return true;
    return drain ? !kept : isReplacedNow(peer);
  };
  function isGoing(name: string): boolean {
    const peer = byName.get(name);
    if (peer?.alive && !verdicts.has(name)) {
      // Set first, so that a cycle ends.
      verdicts.set(name, false);
      verdicts.set(name, decide(peer));
    }
    return verdicts.get(name) ?? false;
  }
  return new Map([...byName].filter(([name]) => isGoing(name)));
}

/** Says what has to be down before this workload stops: first its dependents, and then whatever has a lower order. */
export function stopOrderBlocker(input: PlanInput): string | undefined {
  const { name, peers } = input;
  if (!peers.some(({ settings }) => settings.dependsOn || settings.stopOrder)) return undefined;
  const going = workloadsToStop(input);

  const dependents = new Map<string, Set<string>>();
  const reach = (dependent: string, from: WorkloadSnapshot | undefined): void => {
    for (const dependency of Object.keys(from?.settings.dependsOn ?? {})) {
      const known = dependents.get(dependency) ?? new Set();
      if (known.has(dependent)) continue;
      dependents.set(dependency, known.add(dependent));
      reach(
        dependent,
        peers.find((peer) => peer.name === dependency),
      );
    }
  };
  for (const peer of going.values()) reach(peer.name, peer);

  // A dependency never goes before its dependents, so it takes the highest of their orders.
  const own = (workload: string): number => (going.get(workload) ?? input).settings.stopOrder ?? 0;
  const orderOf = (workload: string): number =>
    Math.max(own(workload), ...[...(dependents.get(workload) ?? [])].map(own));
  const dependsOn = (a: string, b: string): boolean => dependents.get(b)?.has(a) ?? false;
  const ours = orderOf(name);
  const first = [...going.keys()].find(
    (other) => other !== name && ((dependsOn(other, name) && !dependsOn(name, other)) || orderOf(other) < ours),
  );
  return first && `waiting for ${first} to stop first`;
}
