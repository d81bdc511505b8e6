import { randomUUID } from "node:crypto";
import { draftEdits } from "../core/change/draft.ts";
import { standing } from "../core/fleet/status.ts";
import type { DeviceRecord } from "../core/fleet/views.ts";
import { commit } from "./commit.ts";
import type { Services } from "./services.ts";

/** True for a device that is being deleted, and has reported that its last container is gone. */
export function isEmptied({ target, status: { report } }: Pick<DeviceRecord, "target" | "status">): boolean {
  const isEmpty = report !== undefined && !report.unlisted && report.workloads.length === 0;
  return target.drain?.retire === true && isEmpty && standing(report, target) === "current";
}

/** Forgets those of the devices that are emptied, in one change, so that many deletions do not contend for the head. */
export async function finishDeletions(services: Services, names: readonly string[]): Promise<void> {
  await commit(services, {
    id: randomUUID(),
    by: "drover",
    devices: names,
    async draft(present, fleet) {
      const emptied = (await fleet.devices(names)).filter(isEmptied);
      return draftEdits(
        present,
        emptied.map(({ device }) => ({ type: "forget", name: device.name })),
      );
    },
  });
}
