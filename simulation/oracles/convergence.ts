import { isTransitional } from "../../core/protocol/status.ts";
import type { DeviceRecord } from "../../core/status/device-record.ts";
import type { Placement } from "../../core/target/target.ts";
import { sameValue } from "../../core/util/digest.ts";
import { deviceView } from "../../core/views/device-view.ts";
import { isHandingOver } from "../../device-agent/workloads/container.ts";
import { type FakeContainer, isUp } from "../device/fake-podman.ts";
import type { Gateway } from "../device/gateway.ts";
import { isMissing, programOf } from "../device/programs.ts";
import type { Check } from "../simulation.ts";

export type Unsettled = [Check, string];

function isTroubled({ inputs }: Pick<FakeContainer, "inputs">): boolean {
  const { sick, runsMs, exitCode } = programOf(inputs.image);
  return (
    isMissing(inputs.image) || (inputs.restart !== "no" && (sick === true || (runsMs !== undefined && exitCode !== 0)))
  );
}

function ofWorkload({ podman, oracle }: Gateway, record: DeviceRecord, placement: Placement): Unsettled | undefined {
  const { name, resolved, override } = placement;
  const { inputs, settings } = resolved;
  const containers = podman.of(name);
  const [container] = containers;
  const row = record.status.report?.workloads.find((workload) => workload.name === name);
  const isRunning = containers.some(isUp);
  if (row?.hash !== resolved.hash) return ["convergence", "has not been reported"];
  if (override?.stopped && isRunning) return ["stops", 'runs after "drover stop"'];
  if (!("image" in inputs) || isTroubled({ inputs }) || containers.some(isTroubled)) return undefined;
  if (isTransitional(row.state) || row.state === "retrying") return ["convergence", `is ${row.state}: ${row.reason}`];
  if (record.target.drain) {
    const isOutdated = !containers.some((one) => sameValue(one.inputs, inputs));
    if (row.state === "running" && isOutdated !== Boolean(row.outdated))
      return ["convergence", "is reported with other inputs than it has"];
    // An outdated container is drained by a definition that is no longer in the target.
    const mayRun = settings.drain === "keep" || !sameValue(container?.inputs, inputs);
    return isRunning && !mayRun ? ["drains", "still runs on a draining device"] : undefined;
  }
  if (row.state === "waiting") {
    const isMet = Object.keys(settings.dependsOn ?? {}).every((other) =>
      podman.of(other).some((theirs) => isUp(theirs) && !isTroubled(theirs) && !isHandingOver(theirs)),
    );
    const awaitsImage = record.target.placements.some(
      ({ resolved }) => "image" in resolved.inputs && isMissing(resolved.inputs.image),
    );
    const isBehindSick = record.status.report?.workloads.some(({ state }) => state === "retrying");
    return isMet && !awaitsImage && !isBehindSick ? ["convergence", `waits in vain: ${row.reason}`] : undefined;
  }
  // A hand-over whose new container has failed leaves the old one running.
  if (row.state === "failed" && containers.some(isHandingOver)) return undefined;
  if (containers.length > 1) return ["order", "has two containers"];
  if (container && !sameValue(container.inputs, inputs)) return ["convergence", "has old inputs"];
  if ((row.state === "running") !== isRunning) return ["convergence", `is reported as ${row.state}, which it is not`];
  const mayBeDown = override?.stopped || oracle.stops.mayBeDown(name) || inputs.restart === "no";
  return isRunning || mayBeDown ? undefined : ["stops", `is ${row.state}, although nobody stopped it`];
}

/** Says what about one device is not yet as it should be once faults have ended. */
export function unsettled(gateway: Gateway, record: DeviceRecord): Unsettled | undefined {
  const { name, podman } = gateway;
  const { device, target, status } = record;
  if (device.phase === "deleted" || !device.enrollment) return undefined;
  const view = deviceView(record, Date.now());
  const rows = status.report?.workloads ?? [];
  if (!view.online) return ["presence", `${name} is taken to be offline`];
  if (status.report?.revision !== target.revision) return ["convergence", `${name} has not acknowledged its target`];
  const isHeld = rows.some(({ name, drain }) => drain === "failed" && !podman.of(name).some(isUp));
  if (isHeld) return undefined;
  if (device.phase === "deleting") return ["drains", `${name} is still being deleted`];
  if (view.drain === "draining") return ["drains", `${name} is still draining, for ${view.drainWaitsFor}`];
  const isPlaced = (workload: string): boolean => target.placements.some(({ name }) => name === workload);
  const left = [...podman.containers.values()].find(({ workload }) => !isPlaced(workload));
  if (left) return ["order", `${name} still has ${left.workload}`];
  for (const placement of target.placements) {
    const [check, problem] = ofWorkload(gateway, record, placement) ?? [];
    if (check) return [check, `${placement.name} on ${name} ${problem}`];
  }
  return undefined;
}
