import type { Properties } from "../../core/constraint/values.ts";
import { mergeFacts, withReported } from "../../core/documents/properties.ts";
import { timezoneFact } from "../../core/documents/workload/schedule.ts";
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
import { sameValue } from "../../core/util/digest.ts";
import { omit } from "../../core/util/records.ts";
import { type Recipient, resendSpec, sendMessage } from "../messaging/send.ts";
import { isEmptied } from "../reconcile/device-deletion.ts";
import type { Services } from "../services.ts";
import type { StoredRecord } from "../store/device-record.ts";
import { readDevice, updateStatus } from "../store/devices.ts";
import type { RecomputeRequest } from "../store/items.ts";
import { keys, shardFor } from "../store/keys.ts";

/** Only `reconcile` writes targets, so whatever in a report affects the target is passed on to it. */
async function requestRecompute(services: Services, record: StoredRecord, report: ReportMessage): Promise<void> {
  const { device, target } = record;
  const { table } = services.store;
  const divergedRevision = syncState(report, target) === "diverged" ? report.revision : undefined;
  const emptied = isEmptied(record) || undefined;
  const hasReported = report.reported !== undefined || !sameValue(withReported(device.facts), device.facts);
  // An earlier report's properties may still be waiting for `reconcile`, and this one may take them back.
  const mayTakeBack = target.placements.some(({ resolved }) => resolved.settings.api?.includes("properties"));
  if (divergedRevision === undefined && !emptied && !report.facts && !hasReported && !mayTakeBack) return;

  const key = keys.recomputeRequest(device.name);
  const pending = await table.get(key);
  const withReport = (known: Properties): Properties => {
    // A fact that is left out keeps its value, but this one also says that the agent supports windows.
    const isDowngraded = report.facts !== undefined && !report.capabilities?.includes("windows");
    const facts = mergeFacts(isDowngraded ? omit(known, [timezoneFact]) : known, report.facts ?? {});
    return withReported(facts, report.reported);
  };
  // Since the record was read, `reconcile` may have stored the facts of an earlier report, and deleted their request.
  const mayBeOutdated = !pending?.body.facts && (mayTakeBack || !sameValue(withReport(device.facts), device.facts));
  const stored = mayBeOutdated ? await readDevice(services.store, device.name) : record;
  const { facts: known = stored.device.facts, factsVersion = stored.factsVersion ?? 0 } = pending?.body ?? {};
  const facts = withReport(known);
  const merge = (request: RecomputeRequest = {}): RecomputeRequest => ({
    ...request,
    ...(sameValue(facts, known) ? {} : { facts, factsVersion: factsVersion + 1 }),
    divergedRevision: divergedRevision ?? request.divergedRevision,
    emptied: emptied ?? request.emptied,
  });
  if (!pending && sameValue(merge(), {})) return;
  await table.update(key, merge);
  await services.queue.enqueue([shardFor(device.name)]);
}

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
