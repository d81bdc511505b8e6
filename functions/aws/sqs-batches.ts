import type { SQSBatchResponse, SQSEvent, SQSRecord } from "aws-lambda";
import { decode } from "../../core/util/json.ts";
import { groupBy } from "../../core/util/records.ts";
import { IngestEvent, ingest } from "../ingest/router.ts";
import { reconcile } from "../reconcile/shard.ts";
import type { Services } from "../services.ts";
import { shards } from "../store/keys.ts";

/** Runs the groups side by side. Every record of a group that fails goes back to the queue. */
async function inGroups(
  { log }: Services,
  { Records }: SQSEvent,
  groupOf: (record: SQSRecord) => string,
  run: (group: SQSRecord[]) => Promise<void>,
): Promise<SQSBatchResponse> {
  const failed: SQSRecord[] = [];
  await Promise.all(
    [...groupBy(Records, groupOf)].map(([name, group]) =>
      run(group).catch((error) => {
        log.error("a queued task failed", { group: name, error });
        failed.push(...group);
      }),
    ),
  );
  return { batchItemFailures: failed.map(({ messageId }) => ({ itemIdentifier: messageId })) };
}

/** A message is only a shard's number, so one run serves all of a shard's messages. */
export function reconcileBatch(services: Services, event: SQSEvent, hasTime: () => boolean): Promise<SQSBatchResponse> {
  return inGroups(
    services,
    event,
    ({ body }) => body,
    async ([first]) => {
      const shard = shards.find((candidate) => String(candidate) === first?.body);
      // Dropped, as trying it again would hold up its group.
      if (shard === undefined)
        services.log.warn("ignored a message that names no shard", { messageId: first?.messageId });
      else await reconcile(services, shard, hasTime);
    },
  );
}

export function ingestBatch(services: Services, event: SQSEvent): Promise<SQSBatchResponse> {
  return inGroups(
    services,
    event,
    ({ messageId }) => messageId,
    async ([record]) => {
      const parsed = decode(IngestEvent, record?.body ?? "");
      if (parsed) await ingest(services, parsed);
      else services.log.warn("ignored a message that no rule sends", { messageId: record?.messageId });
    },
  );
}
