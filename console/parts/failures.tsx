import type { JSX } from "preact";
import { groupBy } from "../../core/util/records.ts";
import { plural } from "../../core/util/text.ts";
import type { DeviceSummary } from "../../core/views/device-view.ts";
import { Badge, DeviceLinks } from "./basics.tsx";

export type Failure = { device: string; reason: string; workload?: string };

/** Of one deployment, or else with what is wrong with the devices themselves. */
export function failuresOf(devices: readonly DeviceSummary[], deployment?: string): Failure[] {
  return devices.flatMap(({ name: device, problems, workloads }) => [
    ...(deployment ? [] : problems.map((reason) => ({ device, reason }))),
    ...workloads
      .filter((row) => row.condition === "failing" && row.deployment === (deployment ?? row.deployment))
      .map(({ workload, reason, state }) => ({ device, workload, reason: `${workload}: ${reason || state}` })),
  ]);
}

/** Grouped by reason, the commonest first. */
export function Failures({ failures, most = 20 }: { failures: readonly Failure[]; most?: number }): JSX.Element {
  // Podman's complaints often name the container, which differs on each device.
  const groups = groupBy(failures, ({ reason }) => reason.replace(/\b[0-9a-f]{64}\b/g, "…"));
  const sorted = [...groups].sort(([, a], [, b]) => b.length - a.length);
  return (
    <ul class="rows">
      {sorted.slice(0, most).map(([reason, group]) => (
        <li key={reason}>
          <Badge condition="failing">{plural(group.length, "device")}</Badge> <code>{reason}</code>
          <DeviceLinks names={group.map(({ device }) => device)} workload={group[0]?.workload} />
        </li>
      ))}
      {sorted.length > most && <li class="quiet">and {plural(sorted.length - most, "other reason")}</li>}
    </ul>
  );
}
