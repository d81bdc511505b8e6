import type { ITable } from "aws-cdk-lib/aws-dynamodb";
import type { IManagedPolicy } from "aws-cdk-lib/aws-iam";
import type { IKey } from "aws-cdk-lib/aws-kms";
import { RetentionDays } from "aws-cdk-lib/aws-logs";
import type { ITopic } from "aws-cdk-lib/aws-sns";
import { CfnOutput, Stack, Token } from "aws-cdk-lib/core";
import { Construct } from "constructs";
import { Access } from "./access.ts";
import { Api } from "./api.ts";
import { DevicePolicy } from "./device-policy.ts";
import type { Shared } from "./drover-function.ts";
import { Ingestion } from "./ingestion.ts";
import { Monitoring } from "./monitoring.ts";
import { Reconciliation } from "./reconciliation.ts";
import { Storage } from "./storage.ts";
import { WorkQueue } from "./work-queue.ts";

export type DroverProps = {
  /** A table to use in place of the stack's own, such as a restored backup. */
  table?: ITable;
  /** The key under which that table's secrets were stored, if it is from another stack. */
  key?: IKey;
  /** Is told when an alarm goes off. */
  alarmTopic?: ITopic;
  /** Names or ARNs, with `*`, of the ECR repositories that devices may pull from. By default none. */
  ecrRepositories?: readonly string[];
  /** By default one month. */
  logRetention?: RetentionDays;
  /** How many instances of `reconcile` may run at once, from 2 to 16. By default 4. */
  reconcileConcurrency?: number;
  /** How many instances of `ingest` may run at once, from 2 to 1,000. By default 2. */
  ingestConcurrency?: number;
  /** Each function's memory in MB, from 256 to 10,240, which also sets its share of a CPU. By default 1,024. */
  memorySize?: number;
};

/** A thing's name has 128 characters, for the stack's name, an underscore and the device's name. */
const longestStackName = 64;

function checked(name: string, value: number, least: number, most: number): number {
  if (Token.isUnresolved(value) || (Number.isInteger(value) && value >= least && value <= most)) return value;
  throw new Error(`${name} must be a whole number from ${least} to ${most}, but is ${value}`);
}

/** Drover's control plane. A stack holds one, as its name starts every thing name and topic. */
export class Drover extends Construct {
  readonly apiUrl: string;
  readonly table: ITable;
  readonly key: IKey;
  /** For those who may look, and for those who may also change. */
  readonly viewerPolicy: IManagedPolicy;
  readonly operatorPolicy: IManagedPolicy;

  constructor(scope: Construct, id: string, props: DroverProps = {}) {
    super(scope, id);
    const stack = Stack.of(this);
    if (!Token.isUnresolved(stack.stackName) && stack.stackName.length > longestStackName) {
      throw new Error(
        `the stack's name starts every thing name, so it can have ${longestStackName} characters at most`,
      );
    }
    if (stack.node.findAll().some((other) => other !== this && other instanceof Drover && Stack.of(other) === stack)) {
      throw new Error("a stack can hold one Drover, as two would see each other's devices");
    }

    // The defaults fit a new account, which often allows only ten concurrent Lambdas. There are 16 shards.
    const reconcileConcurrency = checked("reconcileConcurrency", props.reconcileConcurrency ?? 4, 2, 16);
    const ingestConcurrency = checked("ingestConcurrency", props.ingestConcurrency ?? 2, 2, 1000);
    const memorySize = checked("memorySize", props.memorySize ?? 1024, 256, 10_240);

    const { table, key } = new Storage(this, "Storage", props);
    const shared: Shared = {
      table,
      key,
      reconcileQueue: new WorkQueue(this, "ReconcileQueue", { fifo: true }),
      devicePolicyName: new DevicePolicy(this, "Devices").policyName,
      ecrRepositories: props.ecrRepositories ?? [],
      logRetention: props.logRetention ?? RetentionDays.ONE_MONTH,
      memorySize,
    };
    new Reconciliation(this, "Reconciliation", shared, reconcileConcurrency);
    const { ruleErrors } = new Ingestion(this, "Ingestion", shared, ingestConcurrency);
    const { http } = new Api(this, "Api", shared);
    const { viewer, operator } = new Access(this, "Access", http);
    new Monitoring(this, "Monitoring", { http, ruleErrors, topic: props.alarmTopic });

    this.apiUrl = http.apiEndpoint;
    this.table = table;
    this.key = key;
    this.viewerPolicy = viewer;
    this.operatorPolicy = operator;
    const outputs = {
      DroverApiUrl: this.apiUrl,
      DroverTable: table.tableName,
      DroverKey: key.keyArn,
      DroverDevicePolicy: shared.devicePolicyName,
      DroverViewerPolicy: viewer.managedPolicyArn,
      DroverOperatorPolicy: operator.managedPolicyArn,
    };
    // `drover connect` finds them by name, wherever the construct stands.
    for (const [key, value] of Object.entries(outputs)) new CfnOutput(this, key, { key, value });
  }
}
