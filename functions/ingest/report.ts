import { protocolVersion } from "../../core/protocol/envelope.ts";
import { isTransitional, type ReportMessage } from "../../core/protocol/status.ts";
import { isClone } from "../../core/status/clone-detection.ts";
import { unsupportedSections } from "../../core/status/conditions.ts";
import { isDamaged } from "../../core/status/device-record.ts";
import {
  hasCurrentGrant,
  type StoredReport,
  sinceEnrollment,
  syncState,
  withReport,
} from "../../core/status/device-status.ts";
import { type Recipient, resendSpec, sendMessage } from "../messaging/send.ts";
import type { Services } from "../services.ts";
import type { StoredRecord } from "../store/device-record.ts";
import { updateStatus } from "../store/devices.ts";
import { keys } from "../store/keys.ts";
import { requestRecompute } from "./recompute-request.ts";

/** Stops the resends of a spec once the device has acted on it. `before` is the record from before this report. */
async function completeDelivery(
  { store: { table } }: Services,
  before: StoredRecord,
  report: StoredReport,
): Promise<void> {
  if (report.unlisted || report.workloads.some(({ state }) => isTransitional(state))) return;
  const key = keys.pendingDelivery(before.device.name);
  // The first report of a revision nearly always finds the item. For later ones, a read costs less than a failed delete.
  if (before.status.report?.revision !== report.revision) return table.deleteUpTo(key, report.revision);
  const pending = await table.get(key);
  if (pending && pending.body.revision <= report.revision) await table.delete(pending);
}

export async function ingestReport(
  services: Services,
  record: StoredRecord,
  report: ReportMessage,
  sender: Recipient,
): Promise<void> {
  const { device, target } = record;
  const status = await updateStatus(services.store, record, (known) =>
    withReport(sinceEnrollment(known, device.enrollment), report, services.now()),
  );
  const answer = { v: protocolVersion, type: "answer" } as const;
  if (isClone(status.machineBinding, report.machine))
    return sendMessage(services, sender, { ...answer, nonce: report.nonce, epoch: 0, current: false, twin: true });

  const isGranted = hasCurrentGrant(status, report);
  const sync = isDamaged(record) ? "unknown" : syncState(report, target);
  // This is also set for a report that was stored before, because the steps below may have failed that time.
  const stored = status.report?.epoch === report.epoch && status.report?.seq === report.seq ? status.report : undefined;
  if (stored && sync !== "unknown") await requestRecompute(services, { ...record, status }, report);
  if (stored && isGranted && sync === "current") await completeDelivery(services, record, stored);
  // The agent of release 0.1.0 drops the sections that it does not know, so after an upgrade it needs them again.
  const hasGainedSection = unsupportedSections({ target, status }).length < unsupportedSections(record).length;
  if (isGranted && ((report.sync && sync === "behind") || hasGainedSection)) await resendSpec(services, record, sender);
  // The acknowledgment goes last, so that the agent repeats the report if any step above has failed.
  if (status.grant && (report.sync || report.ack || !isGranted)) {
    const { nonce, epoch } = status.grant;
    const seq = isGranted && stored ? stored.seq : 0;
    await sendMessage(
      services,
      { ...sender, nonce },
      { ...answer, nonce, epoch, current: isGranted && sync === "current", seq, at: services.now() },
    );
  }
}
