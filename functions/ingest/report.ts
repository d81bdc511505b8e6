import { mergeFacts } from "../../core/documents/properties.ts";
import { isTransitional, protocolVersion, type ReportMessage } from "../../core/protocol/messages.ts";
import { isClone } from "../../core/status/clone-detection.ts";
import {
  hasCurrentGrant,
  type StoredReport,
  sinceEnrollment,
  syncState,
  withReport,
} from "../../core/status/device-status.ts";
import { sameValue } from "../../core/util/digest.ts";
import { sendMessage, sendTarget } from "../messaging/send.ts";
import { isEmptied } from "../reconcile/device-deletion.ts";
import type { Services } from "../services.ts";
import { type StoredRecord, updateStatus } from "../store/devices.ts";
import { keys, shardFor } from "../store/keys.ts";
import type { PendingDelivery, RecomputeRequest } from "../store/shard-items.ts";

/** Passes on to `reconcile` whatever the stored report says that bears on the device's target. */
async function markDevice(services: Services, record: StoredRecord, report: ReportMessage): Promise<void> {
  const { device, target } = record;
  const { table } = services.store;
  const key = keys.mark(device.name);
  const above = syncState(report, target) === "diverged" ? report.revision : undefined;
  const emptied = isEmptied(record) || undefined;
  const withNews = (mark: RecomputeRequest = {}): RecomputeRequest => {
    const known = mark.facts ?? device.facts;
    const facts = mergeFacts(known, report.facts ?? {});
    return {
      facts: sameValue(facts, known) ? mark.facts : facts,
      above: above ?? mark.above,
      emptied: emptied ?? mark.emptied,
    };
  };
  if (above === undefined && !emptied && !report.facts) return;
  const marked = await table.get<RecomputeRequest>(key);
  if (!marked && sameValue(withNews(), {})) return;
  await table.update(key, withNews);
  await services.queue.enqueue([shardFor(device.name)]);
}

/** Stops the resends of a target once the device has acted on it. `status` is the one from before this report. */
async function closeDelivery(
  { store: { table } }: Services,
  { device, status }: StoredRecord,
  report: StoredReport,
): Promise<void> {
  if (report.unlisted || report.workloads.some(({ state }) => isTransitional(state))) return;
  const key = keys.open(device.name);
  // The first word of a revision nearly always finds it open. For a later one, a read is cheaper than a write that fails.
  if (status.report?.revision !== report.revision) return table.deleteUpTo(key, report.revision);
  const open = await table.get<PendingDelivery>(key);
  if (open && open.body.revision <= report.revision) await table.delete(open);
}

export async function ingestReport(services: Services, record: StoredRecord, report: ReportMessage): Promise<void> {
  const { device, target } = record;
  // Silence leaves a device running what it has, where an empty target would stop it all.
  if (!device.enrollment) return services.metrics.record("UnknownDeviceReports", 1);
  const status = await updateStatus(services.store, record, (known) =>
    withReport(sinceEnrollment(known, device.enrollment), report, services.now()),
  );
  const answer = { v: protocolVersion, type: "answer" } as const;
  if (isClone(status.machineBinding, report.machine)) {
    return sendMessage(services, device, { ...answer, nonce: report.nonce, epoch: 0, current: false, clone: true });
  }
  const granted = hasCurrentGrant(status, report);
  const position = syncState(report, target);

  // Not only for a report that is new: this may be the second try at one that was stored.
  const stored = status.report?.epoch === report.epoch && status.report?.seq === report.seq ? status.report : undefined;
  if (stored) await markDevice(services, { ...record, status }, report);
  if (stored && granted && position === "current") await closeDelivery(services, record, stored);
  if (granted && report.sync && position === "behind") await sendTarget(services, device, target);
  // The acknowledgement goes last, so that the agent repeats the report if any step above has failed.
  if (status.grant && (report.sync || report.ack || !granted)) {
    const { nonce, epoch } = status.grant;
    const seq = granted && stored ? stored.seq : 0;
    await sendMessage(services, device, { ...answer, nonce, epoch, current: granted && position === "current", seq });
  }
}
