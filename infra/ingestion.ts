import { Stack } from "aws-cdk-lib";
import { Role, ServicePrincipal } from "aws-cdk-lib/aws-iam";
import { CfnTopicRule } from "aws-cdk-lib/aws-iot";
import { SqsEventSource } from "aws-cdk-lib/aws-lambda-event-sources";
import { Construct } from "constructs";
import { thingName, topicsOf } from "../core/protocol/topics.ts";
import { DroverFunction, type Shared } from "./drover-function.ts";
import { WorkQueue } from "./work-queue.ts";

/** Brings reports and presence events from IoT Core to `ingest`. */
export class Ingestion extends Construct {
  constructor(scope: Construct, id: string, shared: Shared) {
    super(scope, id);
    const { stackName } = Stack.of(this);
    const queue = new WorkQueue(this, "Queue");
    const role = new Role(this, "RuleRole", { assumedBy: new ServicePrincipal("iot.amazonaws.com") });
    queue.grant(role, "sqs:SendMessage");

    const statements = {
      // The payload stays wrapped, so that nothing in it can pose as the topic.
      Reports: `SELECT 'report' AS kind, topic() AS topic, encode(*, 'base64') AS payload FROM '${topicsOf(stackName, "+").report}'`,
      Presence: [
        "SELECT 'presence' AS kind, clientId, eventType, versionNumber, timestamp",
        "FROM '$aws/events/presence/+/+'",
        `WHERE startswith(clientId, '${thingName(stackName, "")}')`,
      ].join(" "),
    };
    for (const [name, sql] of Object.entries(statements)) {
      const actions = [{ sqs: { queueUrl: queue.queueUrl, roleArn: role.roleArn } }];
      const rule = new CfnTopicRule(this, name, { topicRulePayload: { sql, awsIotSqlVersion: "2016-03-23", actions } });
      rule.node.addDependency(role);
    }

    const ingest = new DroverFunction(this, "ingest", shared);
    // No batching window: any can add 20 s on a quiet queue.
    ingest.addEventSource(
      new SqsEventSource(queue, { batchSize: 10, maxConcurrency: 2, reportBatchItemFailures: true }),
    );
    ingest.allowSendingToDevices();
    ingest.allow(["dynamodb:DeleteItem"], shared.table.tableArn);
  }
}
