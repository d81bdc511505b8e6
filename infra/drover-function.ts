import { fileURLToPath } from "node:url";
import { Duration, Stack } from "aws-cdk-lib";
import type { ITable } from "aws-cdk-lib/aws-dynamodb";
import { PolicyStatement, Role, ServicePrincipal } from "aws-cdk-lib/aws-iam";
import { Architecture, type FunctionOptions, Runtime } from "aws-cdk-lib/aws-lambda";
import { NodejsFunction, OutputFormat } from "aws-cdk-lib/aws-lambda-nodejs";
import { LogGroup, RetentionDays } from "aws-cdk-lib/aws-logs";
import type { IQueue } from "aws-cdk-lib/aws-sqs";
import type { Construct } from "constructs";
import { thingName, topicsOf } from "../core/protocol/topics.ts";
import type { Environment } from "../functions/aws/environment.ts";
import { iotArn } from "./iot-arn.ts";

/** What every function works on. */
export type Shared = { table: ITable; reconcileQueue: IQueue; devicePolicyName: string };

const inProject = (path: string): string => fileURLToPath(new URL(`../${path}`, import.meta.url));

/** One handler of `functions/handlers`, which may read and write the table and ask for a reconcile. */
export class DroverFunction extends NodejsFunction {
  constructor(scope: Construct, handler: string, shared: Shared, options: Pick<FunctionOptions, "recursiveLoop"> = {}) {
    const environment: Environment = {
      DROVER_STACK: Stack.of(scope).stackName,
      DROVER_TABLE: shared.table.tableName,
      DROVER_QUEUE_URL: shared.reconcileQueue.queueUrl,
      DROVER_DEVICE_POLICY: shared.devicePolicyName,
    };
    const logGroup = new LogGroup(scope, `${handler}Logs`, { retention: RetentionDays.ONE_MONTH });
    super(scope, handler, {
      entry: inProject(`functions/handlers/${handler}.ts`),
      depsLockFilePath: inProject("package-lock.json"),
      runtime: Runtime.NODEJS_24_X,
      architecture: Architecture.ARM_64,
      memorySize: 1024,
      timeout: Duration.seconds(30),
      // Its own role, as the default one may write to every log group of the account.
      role: new Role(scope, `${handler}Role`, { assumedBy: new ServicePrincipal("lambda.amazonaws.com") }),
      environment,
      logGroup,
      bundling: {
        format: OutputFormat.ESM,
        mainFields: ["module", "main"],
        // The runtime's own SDK is of no fixed version.
        bundleAwsSDK: true,
        banner:
          "import { createRequire as __require_ } from 'node:module'; const require = __require_(import.meta.url);",
      },
      ...options,
    });
    logGroup.grantWrite(this);
    this.allow(["dynamodb:BatchGetItem", "dynamodb:Query", "dynamodb:PutItem"], shared.table.tableArn);
    this.allow(["sqs:SendMessage"], shared.reconcileQueue.queueArn);
  }

  allow(actions: string[], ...resources: string[]): void {
    this.addToRolePolicy(new PolicyStatement({ actions, resources }));
  }

  allowSendingToDevices(): void {
    const { stackName } = Stack.of(this);
    this.allow(["iot:Publish"], iotArn(this, "topic", topicsOf(stackName, thingName(stackName, "*")).target));
    this.allow(["iot:DescribeEndpoint"], "*");
  }
}
