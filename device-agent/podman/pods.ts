import { groupBy } from "../../core/util/records.ts";
import { type Container, isAlive, policyWouldRestart, signalExitCodes } from "../workloads/container.ts";

/** A container as it was inspected. For one in a pod, `kube` has what its labels say of the whole. */
export type Inspected = Container & { kube?: { name: string; members: string[] } };

const precedence: Container["state"][] = ["broken", "running", "stopping", "dying", "ready", "created", "exited"];

function asOne(parts: readonly Inspected[], first: Inspected): Container {
  // The others are init containers, which podman runs and removes by itself.
  const mains = parts.filter(({ name, kube }) => kube?.members.some((member) => name.endsWith(`-${member}`)));
  const pods = [...new Set(parts.flatMap(({ pods }) => pods))].sort();
  const isWhole = (pod: string): boolean => {
    const present = mains.filter(({ pods }) => pods.includes(pod));
    return present.length >= (present[0]?.kube?.members.length ?? 1);
  };
  const hasEnded = mains.length > 0 && mains.every((one) => one.state === "exited" && !policyWouldRestart(one));
  const state = precedence.find((candidate) => mains.some((one) => one.state === candidate));
  const most = (pick: (container: Container) => number): number => Math.max(0, ...mains.map(pick));
  const down = mains.filter((one) => !isAlive(one));
  // The one that tells most about why the whole is down.
  const telling = down.find(policyWouldRestart) ?? down.find(({ exitCode }) => exitCode !== 0) ?? mains[0] ?? first;
  return {
    ...telling,
    id: pods[0] ?? first.id,
    name: first.kube?.name ?? first.name,
    members: parts.map(({ id }) => id),
    pods,
    state: state && (hasEnded || pods.every(isWhole)) ? state : "broken",
    // When its last container ends, podman 5 stops the pod, and marks them all as stopped by a user.
    stoppedByUser: telling.stoppedByUser && (!hasEnded || signalExitCodes.includes(telling.exitCode)),
    ports: mains.flatMap(({ ports }) => ports),
    startedAt: most(({ startedAt }) => startedAt),
    finishedAt: most(({ finishedAt }) => finishedAt),
    restartCount: most(({ restartCount }) => restartCount),
    imageIds: [...new Set(mains.flatMap(({ imageIds }) => imageIds))].sort(),
    digest: mains[0]?.digest,
  };
}

/** Takes the containers of each kube workload as one, which runs for as long as any of them does. */
export function mergePods(inspected: readonly Inspected[]): Container[] {
  const oldestFirst = inspected.toSorted((a, b) => a.createdAt - b.createdAt);
  const groups = groupBy(oldestFirst, ({ kube, workload, hash, id }) => (kube ? `${workload} ${hash}` : id));
  return [...groups.values()].flatMap((parts) => (parts[0]?.kube ? asOne(parts, parts[0]) : parts));
}
