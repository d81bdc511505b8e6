import { randomUUID } from "node:crypto";
import { setTimeout as delay } from "node:timers/promises";
import { SendMessageBatchCommand, type SQSClient } from "@aws-sdk/client-sqs";
import { backoff } from "../../core/backoff.ts";
import { chunks } from "../../core/records.ts";
import type { ReconcileQueue } from "../services.ts";

const attempts = 4;

export function sqsQueue(client: SQSClient, queueUrl: string): ReconcileQueue {
  const send = async (shards: number[]): Promise<void> => {
    // Ids are unique: SQS would drop a second request for a shard, within five minutes, as a duplicate.
    let entries = shards.map(String).map((shard) => {
      return { Id: shard, MessageBody: shard, MessageGroupId: shard, MessageDeduplicationId: randomUUID() };
    });
    for (let attempt = 1; ; attempt++) {
      const { Failed = [] } = await client.send(new SendMessageBatchCommand({ QueueUrl: queueUrl, Entries: entries }));
      if (Failed.length === 0) return;
      if (attempt === attempts) throw new Error(`SQS keeps refusing messages: ${Failed[0]?.Code}`);
      entries = entries.filter((entry) => Failed.some(({ Id }) => Id === entry.Id));
      await delay(backoff(attempt, 50, 1000));
    }
  };
  return {
    async nudge(shards) {
      await Promise.all(chunks(shards, 10).map(send));
    },
  };
}
