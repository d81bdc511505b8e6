import { Stack, Token } from "aws-cdk-lib";
import { Construct } from "constructs";
import { Api } from "./api.ts";
import { DevicePolicy } from "./device-policy.ts";
import type { Shared } from "./drover-function.ts";
import { Ingestion } from "./ingestion.ts";
import { Reconciliation } from "./reconciliation.ts";
import { Storage } from "./storage.ts";
import { WorkQueue } from "./work-queue.ts";

/** A thing's name has 128 characters, for the stack's name, a colon and the device's name. */
const longestStackName = 64;

export class ControlPlane extends Construct {
  readonly apiUrl: string;

  constructor(scope: Construct, id: string) {
    super(scope, id);
    const { stackName } = Stack.of(this);
    if (!Token.isUnresolved(stackName) && stackName.length > longestStackName) {
      throw new Error(
        `the stack's name starts every thing name, so it can have ${longestStackName} characters at most`,
      );
    }
    const shared: Shared = {
      table: new Storage(this, "Storage").table,
      reconcileQueue: new WorkQueue(this, "ReconcileQueue", { fifo: true }),
      devicePolicyName: new DevicePolicy(this, "Devices").policyName,
    };
    new Reconciliation(this, "Reconciliation", shared);
    new Ingestion(this, "Ingestion", shared);
    this.apiUrl = new Api(this, "Api", shared).url;
  }
}
