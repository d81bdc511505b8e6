import { Duration } from "aws-cdk-lib";
import { Queue } from "aws-cdk-lib/aws-sqs";
import type { Construct } from "constructs";

/** A queue whose messages, if they keep failing, are set aside instead of holding up those behind them. */
export class WorkQueue extends Queue {
  constructor(scope: Construct, id: string, { fifo }: { fifo?: true } = {}) {
    const common = { fifo, enforceSSL: true };
    const queue = new Queue(scope, `${id}DeadLetters`, { ...common, retentionPeriod: Duration.days(14) });
    // Twice a function's time: this is also how long one failure holds up a shard.
    super(scope, id, {
      ...common,
      visibilityTimeout: Duration.seconds(60),
      deadLetterQueue: { queue, maxReceiveCount: 10 },
    });
  }
}
