import { CfnPolicy } from "aws-cdk-lib/aws-iot";
import { Stack } from "aws-cdk-lib/core";
import { Construct } from "constructs";
import { devicePolicy } from "../core/protocol/device-policy.ts";
import { iotArn } from "./iot-arn.ts";
import { retainUnlessUnused } from "./storage.ts";

export class DevicePolicy extends Construct {
  readonly policyName: string;

  constructor(scope: Construct, id: string) {
    super(scope, id);
    const Statement = devicePolicy(Stack.of(this).stackName, (resource, name) => iotArn(this, resource, name));
    const policy = new CfnPolicy(this, "Policy", { policyDocument: { Version: "2012-10-17", Statement } });
    // The policy cannot be deleted while certificates are attached to it. Retaining it also lets those certificates
    // work with a new stack of the same name.
    policy.applyRemovalPolicy(retainUnlessUnused);
    this.policyName = policy.ref;
  }
}
