import * as z from "zod";

const id = z.string().regex(/^[\w-]{8,64}$/);
const count = z.int().min(0);

export const logLimits = {
  /** In base64 this is 64 KiB, which is half of IoT Core's limit on a message. */
  chunkBytes: 48 * 1024,
  /** The number of chunks that may be unacknowledged at once. */
  window: 4,
  /** The pause between chunks, across all streams. That is 320 KB/s, and IoT Core allows a connection 512 KB/s. */
  gapMs: 200,
  /** The agent ends a stream if its reader has not asked for it for this long. */
  leaseMs: 15_000,
};

/** Each request for a stream acknowledges the chunks up to `after`, and renews its lease. */
export const LogRequest = z.object({
  id,
  workload: z.string(),
  tail: count.optional(),
  follow: z.boolean().optional(),
  after: count,
  close: z.boolean().optional(),
});
export type LogRequest = z.infer<typeof LogRequest>;

/** `seq` starts at 1, and `data` is base64. The last chunk has `end`, which has an `error` if the stream failed. */
export const LogChunk = z.object({
  id,
  seq: count,
  data: z.base64(),
  end: z.object({ error: z.string().optional() }).optional(),
});
export type LogChunk = z.infer<typeof LogChunk>;
