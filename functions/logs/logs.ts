import type { Replies, RequestOf } from "../../core/api/schemas.ts";
import { noSuchWorkloadError, requireDevice } from "../../core/change/prepare-change.ts";
import { type LogChunk, logLimits } from "../../core/protocol/logs.ts";
import { protocolVersion } from "../../core/protocol/messages.ts";
import { isOnline, workloadViews } from "../../core/views/device-view.ts";
import { sendMessage } from "../messaging/send.ts";
import type { Services } from "../services.ts";
import { readDevice } from "../store/devices.ts";
import { keys, ranges } from "../store/keys.ts";

/** A stream's own item, at number 0, and its chunks. They stay in the table only until the reader has them. */
type Stream = { at: number; after: number };
type StoredChunk = LogChunk & { at: number };

const renewEveryMs = 2000;

/** Gives the chunks that follow `after`, and tells the agent that the reader is still there. */
export async function readLogs(services: Services, call: RequestOf<"query/logs">): Promise<Replies["query/logs"]> {
  const { table } = services.store;
  const { device, ...request } = call;
  const { id, after, close, workload } = request;
  const items = await table.all<Stream | StoredChunk>(ranges.logStream(device, id));
  const stream = items.map(({ body }) => body).find((body) => "after" in body);

  if (close || stream?.after !== after || services.now() - stream.at >= renewEveryMs) {
    const record = await readDevice(services.store, device);
    const known = workloadViews(record).map((view) => view.workload);
    if (!stream && !known.includes(workload))
      throw noSuchWorkloadError(requireDevice(record.device).name, workload, known);
    if (!isOnline(record) && !close) return { chunks: [], offline: true };
    if (!close) await table.put(keys.log(device, id, 0), { at: services.now(), after } satisfies Stream);
    await sendMessage(services, record.device, { v: protocolVersion, type: "logs", ...request });
  }
  const spent = items.filter(({ body }) => close || ("seq" in body && body.seq <= after));
  await Promise.all(spent.map((item) => table.delete(item)));

  const chunks: LogChunk[] = [];
  for (const { body } of close ? [] : items)
    if ("seq" in body && body.seq === after + chunks.length + 1) chunks.push(body);
  return { chunks, offline: false };
}

/** Only what a reader has asked for is stored, so that a device cannot fill the table. */
export async function storeChunk(
  { store, now }: Services,
  device: string,
  { id, seq, data, end }: LogChunk,
): Promise<void> {
  const stream = await store.table.get<Stream>(keys.log(device, id, 0));
  if (!stream || seq <= stream.body.after || seq > stream.body.after + logLimits.window) return;
  await store.table.put(keys.log(device, id, seq), { id, seq, data, end, at: now() } satisfies StoredChunk);
}

/** Clears up after readers that went away without a word. */
export async function sweepLogs({ store, now }: Services): Promise<void> {
  for (const item of await store.table.all<{ at: number }>(ranges.logs)) {
    if (now() - item.body.at > 2 * logLimits.leaseMs) await store.table.delete(item);
  }
}
