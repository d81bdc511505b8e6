import * as z from "zod";

const id = z.string().regex(/^[\w-]{8,64}$/);
const count = z.int().min(0);

export const logLimits = {
  /** Base64 makes a third more of it, which is still half of what IoT Core takes. */
  chunkBytes: 48 * 1024,
  /** Chunks that may be on their way, unacknowledged. */
  window: 4,
  /** For all readers together: 320 KB/s, where a connection may carry 512. */
  gapMs: 200,
  /** The agent ends a stream that is not asked for again within this. */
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

/** `seq` counts from 1, and `data` is base64. The last has `end`, with an `error` if the stream broke off. */
export const LogChunk = z.object({
  id,
  seq: count,
  data: z.base64(),
  end: z.object({ error: z.string().optional() }).optional(),
});
export type LogChunk = z.infer<typeof LogChunk>;
