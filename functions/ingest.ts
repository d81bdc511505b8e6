import { randomUUID } from "node:crypto";
import * as z from "zod";
import { draftEdits } from "../core/change/draft.ts";
import { sameValue } from "../core/digest.ts";
import {
  holdsGrant,
  type Status,
  type StoredReport,
  standing,
  withPresence,
  withReport,
} from "../core/fleet/status.ts";
import { isTwin } from "../core/fleet/twins.ts";
import { mergeFacts } from "../core/model/properties.ts";
import { DeviceMessage, decode, isPassing, protocolVersion, type ReportMessage } from "../core/protocol/messages.ts";
import { deviceOfReportTopic, deviceOfThing } from "../core/protocol/topics.ts";
import { commit } from "./commit.ts";
import { answerDependencies } from "./dependencies.ts";
import { answerLogin } from "./logins.ts";
import { storeChunk } from "./logs.ts";
import { sendMessage, sendTarget } from "./send.ts";
import type { Services } from "./services.ts";
import { glanceAtDevice, readDevice, type StoredRecord } from "./store/devices.ts";
import { keys, shardOf } from "./store/keys.ts";
import type { Mark, Open } from "./store/shard-items.ts";

/** What the two IoT rules put on the queue. All but `payload` is the broker's word, and not the device's. */
export const IngestEvent = z.discriminatedUnion("kind", [
  z.object({ kind: z.literal("report"), topic: z.string(), payload: z.base64() }),
  z.object({
    kind: z.literal("presence"),
    clientId: z.string(),
    eventType: z.string(),
    versionNumber: z.number(),
    timestamp: z.number(),
  }),
]);
export type IngestEvent = z.infer<typeof IngestEvent>;

async function storeReport(services: Services, record: StoredRecord, report: ReportMessage): Promise<Status> {
  const { table } = services.store;
  const key = keys.part(record.device.name, "status");
  const status = withReport(record.status, report, services.now());
  if (status === record.status || (await table.swap(key, status, record.tags.status))) return status;
  return table.update<Status>(key, (current) => withReport(current ?? {}, report, services.now()));
}

async function markDevice(services: Services, { device, target }: StoredRecord, report: ReportMessage): Promise<void> {
  const { table } = services.store;
  const key = keys.mark(device.name);
  const above = standing(report, target) === "diverged" ? report.revision : undefined;
  const withNews = (mark: Mark = {}): Mark => {
    const known = mark.facts ?? device.facts;
    const facts = mergeFacts(known, report.facts ?? {});
    return { facts: sameValue(facts, known) ? mark.facts : facts, above: above ?? mark.above };
  };
  if (above === undefined && !report.facts) return;
  const marked = await table.get<Mark>(key);
  if (!marked && sameValue(withNews(), {})) return;
  await table.update(key, withNews);
  await services.queue.nudge([shardOf(device.name)]);
}

/** A deleted device is forgotten, and its certificate revoked, once it has said that its last container is gone. */
async function finishRetirement(services: Services, name: string): Promise<void> {
  await commit(services, {
    id: randomUUID(),
    by: "drover",
    devices: [name],
    draft: (present) => draftEdits(present, present.device(name).life === "retiring" ? [{ type: "forget", name }] : []),
  });
}

async function acknowledge(
  services: Services,
  { device, target, status }: StoredRecord,
  report: StoredReport,
): Promise<void> {
  if (report.unlisted) return;
  // The target, because it is written and sent before the device is.
  if (target.drain?.retire && report.workloads.length === 0) await finishRetirement(services, device.name);
  if (report.workloads.some(({ state }) => isPassing(state))) return;
  const { table } = services.store;
  const key = keys.open(device.name);
  // The first word of a revision nearly always finds it open. For a later one, a read is cheaper than a write that fails.
  if (status.report?.revision !== report.revision) return table.deleteUpTo(key, report.revision);
  const open = await table.get<Open>(key);
  if (open && open.body.revision <= report.revision) await table.delete(open);
}

async function ingestReport(services: Services, name: string, report: ReportMessage): Promise<void> {
  // Only a device that asks is sent a target, or told that it is current.
  const record = await (report.sync ? readDevice : glanceAtDevice)(services.store, name);
  // Silence leaves a device running what it has, where an empty target would stop it all.
  if (!record.device.enrolment) return;
  const status = await storeReport(services, record, report);
  if (isTwin(status.holder, report.machine)) {
    const refusal = { nonce: report.nonce, epoch: 0, current: false, twin: true };
    return sendMessage(services, name, { v: protocolVersion, type: "answer", ...refusal });
  }
  const granted = holdsGrant(status, report);
  const position = standing(report, record.target);

  // Not only for a report that is new: this may be the second try at one that was stored.
  if (granted && status.report?.seq === report.seq) {
    await markDevice(services, record, report);
    if (position === "current") await acknowledge(services, record, status.report);
  }
  if (granted && report.sync && position === "behind") await sendTarget(services, name, record.target);
  if (status.grant && (report.sync || !granted)) {
    const current = granted && position === "current";
    await sendMessage(services, name, { v: protocolVersion, type: "answer", ...status.grant, current });
  }
}

/** Throws only where another try may help. */
export async function ingest(services: Services, event: IngestEvent): Promise<void> {
  if (event.kind === "presence") {
    const name = deviceOfThing(services.stack, event.clientId);
    if (!name || !["connected", "disconnected"].includes(event.eventType)) return;
    const { versionNumber: version, timestamp } = event;
    const presence = { online: event.eventType === "connected", version, timestamp, since: services.now() };
    await services.store.table.update<Status>(keys.part(name, "status"), (status) =>
      withPresence(status ?? {}, presence),
    );
    return;
  }
  const name = deviceOfReportTopic(services.stack, event.topic);
  const message = decode(DeviceMessage, Buffer.from(event.payload, "base64").toString());
  if (!name || !message) services.log.warn("ignored a message of no known kind", { topic: event.topic });
  else if (message.type === "log") await storeChunk(services, name, message);
  else if (message.type === "login") await answerLogin(services, name, message.registry);
  else if (message.type === "dependencies") await answerDependencies(services, name, message.workload, message.hash);
  else await ingestReport(services, name, message);
}
