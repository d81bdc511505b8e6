import * as z from "zod";
import { decode } from "../core/json.ts";
import { DeviceMessage } from "../core/protocol/messages.ts";
import { deviceOfThing, enrolledThingName, thingOfReportTopic } from "../core/protocol/topics.ts";
import { answerDependencies } from "./dependencies.ts";
import { answerLogin } from "./logins.ts";
import { storeChunk } from "./logs.ts";
import { ingestPresenceEvent, ingestWill } from "./presence.ts";
import { ingestReport } from "./reports.ts";
import type { Services } from "./services.ts";
import { readDevice, type StoredRecord } from "./store/devices.ts";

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

/** A replaced gateway can have another thing name than its successor, and must not speak for it. */
function isFromFormerThing({ stack }: Services, { device: { name, enrolment } }: StoredRecord, thing: string): boolean {
  return enrolment !== undefined && enrolledThingName(stack, name, enrolment) !== thing;
}

async function ingestMessage(services: Services, name: string, thing: string, message: DeviceMessage): Promise<void> {
  if (message.type === "log") return storeChunk(services, name, message);
  if (message.type === "login") return answerLogin(services, name, message.registry);
  if (message.type === "dependencies") return answerDependencies(services, name, message.workload, message.hash);
  const record = await readDevice(services.store, name);
  if (isFromFormerThing(services, record, thing)) return;
  return message.type === "will"
    ? ingestWill(services, record, message.nonce)
    : ingestReport(services, record, message);
}

/** Throws only where another try may help. */
export async function ingest(services: Services, event: IngestEvent): Promise<void> {
  if (event.kind === "presence") {
    const { clientId, eventType, versionNumber: version, timestamp } = event;
    const name = deviceOfThing(services.stack, clientId);
    if (!name || !["connected", "disconnected"].includes(eventType)) return;
    const record = await readDevice(services.store, name);
    if (isFromFormerThing(services, record, clientId)) return;
    return ingestPresenceEvent(services, record, { online: eventType === "connected", version, timestamp });
  }
  const thing = thingOfReportTopic(services.stack, event.topic) ?? "";
  const name = deviceOfThing(services.stack, thing);
  const message = decode(DeviceMessage, Buffer.from(event.payload, "base64").toString());
  if (name && message) await ingestMessage(services, name, thing, message);
  else services.log.warn("ignored a message of no known kind", { topic: event.topic });
}
