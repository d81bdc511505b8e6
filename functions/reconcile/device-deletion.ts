import { randomUUID } from "node:crypto";
import { prepareEdits } from "../../core/change/pending-change.ts";
import { syncState } from "../../core/status/device-status.ts";
import type { DeviceRecord } from "../../core/views/device-view.ts";
import { commit } from "../changes/commit.ts";
import type { Services } from "../services.ts";

/** True for a device that is being deleted, and has reported that its last container is gone. */
export function isEmptied({ target, status: { report } }: Pick<DeviceRecord, "target" | "status">): boolean {
  const isEmpty = report !== undefined && !report.unlisted && report.workloads.length === 0;
  return target.drain?.retire === true && isEmpty && syncState(report, target) === "current";
}

/** Forgets those of the devices that are emptied, in one change, so that many deletions do not contend for the head. */
export async function finishDeletions(services: Services, names: readonly string[]): Promise<void> {
  await commit(services, {
    id: randomUUID(),
    by: "drover",
    devices: names,
    async pending(snapshot, fleet) {
      const emptied = (await fleet.devices(names)).filter(isEmptied);
      return prepareEdits(
        snapshot,
        emptied.map(({ device }) => ({ type: "forget", name: device.name })),
      );
    },
  });
}
