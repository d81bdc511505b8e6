import type { Properties } from "../../core/constraint/values.ts";
import { mergeFacts, withReported } from "../../core/documents/properties.ts";
import { timezoneFact } from "../../core/documents/workload/schedule.ts";
import type { ReportMessage } from "../../core/protocol/status.ts";
import { syncState } from "../../core/status/device-status.ts";
import { sameValue } from "../../core/util/digest.ts";
import { omit } from "../../core/util/records.ts";
import { isEmptied } from "../reconcile/device-deletion.ts";
import type { Services } from "../services.ts";
import type { StoredRecord } from "../store/device-record.ts";
import { readDevice } from "../store/devices.ts";
import type { RecomputeRequest } from "../store/items.ts";
import { keys, shardFor } from "../store/keys.ts";

function withHostFacts(known: Properties, report: ReportMessage): Properties {
  // A fact that is left out keeps its value, but this one also says that the agent supports windows.
  const isDowngraded = report.facts !== undefined && !report.capabilities?.includes("windows");
  return mergeFacts(isDowngraded ? omit(known, [timezoneFact]) : known, report.facts ?? {});
}

function mayChangeFacts({ device, target }: StoredRecord, report: ReportMessage): boolean {
  const hasReported = report.reported !== undefined || !sameValue(withReported(device.facts), device.facts);
  // An earlier report's properties may still be waiting for `reconcile`, and this one may take them back.
  const mayTakeBack = target.placements.some(({ resolved }) => resolved.settings.api?.includes("properties"));
  return report.facts !== undefined || hasReported || mayTakeBack;
}

/**
 * Returns the report's facts if they are news. The device is read after `pending`, because `reconcile` stores a request's
 * facts before it deletes the request.
 */
async function findNewFacts(
  { store }: Services,
  name: string,
  report: ReportMessage,
  pending: RecomputeRequest | undefined,
): Promise<Pick<RecomputeRequest, "facts" | "factsVersion">> {
  const stored = await readDevice(store, name);
  const latest = stored.status.report;
  if (!latest || latest.epoch !== report.epoch) return {};
  const known = pending?.facts ?? stored.device.facts;
  // A later report of this connection has newer reported properties. The host's facts are the same, but it may omit them.
  const hostFacts = withHostFacts(known, report);
  const facts = latest.seq === report.seq ? withReported(hostFacts, report.reported) : hostFacts;
  if (sameValue(facts, known)) return {};
  return { facts, factsVersion: Math.max(pending?.factsVersion ?? 0, stored.factsVersion ?? 0) + 1 };
}

/** Only `reconcile` writes targets, so whatever in a report affects the target is passed on to it. */
export async function requestRecompute(services: Services, record: StoredRecord, report: ReportMessage): Promise<void> {
  const { name } = record.device;
  const hasFacts = mayChangeFacts(record, report);
  const divergedRevision = syncState(report, record.target) === "diverged" ? report.revision : undefined;
  const emptied = isEmptied(record) || undefined;
  if (divergedRevision === undefined && !emptied && !hasFacts) return;

  const request = await services.store.table.update(keys.recomputeRequest(name), async (pending) => {
    const merged: RecomputeRequest = {
      ...pending,
      ...(hasFacts && (await findNewFacts(services, name, report, pending))),
      divergedRevision: divergedRevision ?? pending?.divergedRevision,
      emptied: emptied ?? pending?.emptied,
    };
    return pending || !sameValue(merged, {}) ? merged : undefined;
  });
  if (request) await services.queue.enqueue([shardFor(name)]);
}
