/**
 * Orders the workloads that stop at the same time. Dependents stop before their dependencies, and a lower `stopOrder`
 * stops before a higher one.
 *
 * Whether a workload is stopping is derived from its spec and not from its status. All workers receive a new spec at
 * once but plan one after another, so the status of a peer may still be out of date.
 */
import { asSupported } from "../desired.ts";
import { findClosedGate, stopsBeforePull } from "./gates.ts";
import type { Blocker, DeviceSnapshot, PlanInput, WorkloadSnapshot } from "./types.ts";

function findPendingPulls(peers: readonly WorkloadSnapshot[]): Map<string, string> {
  const pending = new Map<string, string>();
  for (const { name, desired, settings, awaitsImage } of peers) {
    const deployment = asSupported(desired)?.deployment;
    if (awaitsImage && deployment !== undefined && !stopsBeforePull(settings)) pending.set(deployment, name);
  }
  return pending;
}

export function toDeviceSnapshot({ peers, drain }: Pick<PlanInput, "peers" | "drain">): DeviceSnapshot {
  const byName = new Map(peers.map((peer) => [peer.name, peer]));
  const results = new Map<string, boolean>();
  const device = { peers, pendingPulls: findPendingPulls(peers), isStopping };

  function shouldStop(peer: WorkloadSnapshot): boolean {
    const survivesDrain = peer.settings.drain === "keep";
    if (!peer.desired) return !(survivesDrain && drain?.retire && drain.force !== "now");
    const spec = asSupported(peer.desired);
    if (spec?.override.stopped) return true;
    if (drain) return !survivesDrain;
    // In a hand-over the old container keeps running until the new one is up.
    if (!spec || spec.hash === peer.reserved?.hash || peer.settings.update === "hand-over") return false;
    return !findClosedGate(peer, device);
  }

  function isStopping(name: string): boolean {
    const peer = byName.get(name);
    if (peer?.alive && !results.has(name)) {
      // The dependency gate calls back into this function. The provisional result ends the recursion in a cycle.
      results.set(name, false);
      results.set(name, shouldStop(peer));
    }
    return results.get(name) ?? false;
  }
  return device;
}

function workloadsToStop(candidates: readonly WorkloadSnapshot[], device: DeviceSnapshot): WorkloadSnapshot[] {
  return candidates.filter(({ name }) => device.isStopping(name));
}

/** Finds a workload that has to stop before this one does. */
export function findStopOrderBlocker(
  input: Pick<PlanInput, "name" | "settings" | "peers" | "drain">,
): Blocker | undefined {
  const { name, peers } = input;
  const ordered = peers.filter(({ settings }) => settings.dependsOn || settings.stopOrder);
  if (ordered.length === 0) return undefined;
  const device = toDeviceSnapshot(input);
  const settingsByName = new Map([...ordered, input].map((workload) => [workload.name, workload.settings]));

  // Maps each workload to the stopping workloads that depend on it, directly or indirectly.
  const dependents = new Map<string, Set<string>>();
  const addDependent = (dependent: string, via: string): void => {
    for (const dependency of Object.keys(settingsByName.get(via)?.dependsOn ?? {})) {
      const known = dependents.get(dependency) ?? new Set();
      if (known.has(dependent)) continue;
      dependents.set(dependency, known.add(dependent));
      addDependent(dependent, dependency);
    }
  };
  for (const peer of workloadsToStop(ordered, device)) addDependent(peer.name, peer.name);

  // A dependency never stops before its dependents, so it inherits the highest of their orders.
  const declaredOrder = (workload: string): number => settingsByName.get(workload)?.stopOrder ?? 0;
  const effectiveOrder = (workload: string): number =>
    Math.max(declaredOrder(workload), ...[...(dependents.get(workload) ?? [])].map(declaredOrder));
  const dependsOn = (a: string, b: string): boolean => dependents.get(b)?.has(a) ?? false;
  const ownOrder = effectiveOrder(name);
  const earlier = peers.filter(
    ({ name: other }) =>
      other !== name && ((dependsOn(other, name) && !dependsOn(name, other)) || effectiveOrder(other) < ownOrder),
  );
  const [first] = workloadsToStop(earlier, device);
  return first && { reason: "WaitingForStopOrder", message: `waiting for ${first.name} to stop first` };
}
