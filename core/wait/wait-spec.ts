import * as z from "zod";
import type { DeploymentRevision } from "../catalog/catalog.ts";
import { matchingRevisions } from "../catalog/matching.ts";
import type { DeviceRecord } from "../status/device-record.ts";
import { sortedUnique } from "../util/records.ts";

/** What a command waits for. The control plane gives it out with each commit. */
export const WaitSpec = z.object({
  change: z.int().min(0),
  /** When the command was taken, by the control plane's clock. */
  at: z.number(),
  /** False if the command stored nothing, so that what `change` moved is not its concern. */
  stored: z.boolean(),
  /** Every workload of these is watched, moved or not. */
  deployments: z.array(z.string()),
  /** The rollouts that it follows first, each by the change that started it. */
  rollouts: z.array(z.object({ name: z.string(), id: z.int() })),
  /** Devices that the command found as it wanted them. It waits for what their last edit moved. */
  unchanged: z.array(z.string()),
  /** Devices that the command deletes. */
  leaving: z.array(z.string()),
  /** The device that the command drains or undrains, or the workload that it stops or starts. */
  subject: z
    .discriminatedUnion("type", [
      z.object({ type: z.enum(["drain", "undrain"]), device: z.string() }),
      z.object({ type: z.literal("command"), device: z.string(), workload: z.string() }),
    ])
    .optional(),
});
export type WaitSpec = z.infer<typeof WaitSpec>;

/** `applied` holds the watched deployments as they were at the watched change. */
export function watchedWorkloads(
  record: DeviceRecord,
  watch: WaitSpec,
  applied: readonly DeploymentRevision[],
): string[] {
  const { device, deviceAt, target } = record;
  const { subject } = watch;
  if (subject && subject.device !== device.name) return [];
  if (subject?.type === "command") return [subject.workload];

  const edited = watch.unchanged.includes(device.name) ? deviceAt : undefined;
  const isOurs = ({ change }: { change?: number }): boolean =>
    change !== undefined && ((watch.stored && change === watch.change) || change === edited);
  const ours = [...target.workloadChanges, ...target.blocks].filter(isOurs).map(({ workload }) => workload);
  if (subject || watch.leaving.includes(device.name)) {
    const snapshot = [...target.placements, ...(record.status.report?.workloads ?? [])];
    return sortedUnique([...ours, ...snapshot.map(({ name }) => name)]);
  }

  // An identical workload of another deployment is this one's too, so names count and suppliers do not.
  const offered = matchingRevisions(device, applied).flatMap(({ deployment }) => Object.keys(deployment.workloads));
  const later = target.workloadChanges.filter((workloadChange) => (workloadChange.change ?? 0) > watch.change);
  const lost = later.filter(({ deployment }) => watch.deployments.includes(deployment)).map(({ workload }) => workload);
  const thenPresent = [...offered, ...lost].filter(
    (name) => later.find(({ workload }) => workload === name)?.action !== "create",
  );
  return sortedUnique([...thenPresent, ...ours]);
}
