import { Stack } from "aws-cdk-lib";
import { CfnPolicy } from "aws-cdk-lib/aws-iot";
import { Construct } from "constructs";
import { thingName, topicsOf } from "../core/protocol/topics.ts";
import { iotArn } from "./iot-arn.ts";

/** One policy for all certificates, under which each can be only its own thing, on only its own topics. */
export class DevicePolicy extends Construct {
  readonly policyName: string;

  constructor(scope: Construct, id: string) {
    super(scope, id);
    const { stackName } = Stack.of(this);
    const thing = "${iot:Connection.Thing.ThingName}";
    const topics = topicsOf(stackName, thing);
    const allow = (Action: string, Resource: string): object => ({ Effect: "Allow", Action, Resource });
    const Condition = {
      Bool: { "iot:Connection.Thing.IsAttached": "true" },
      StringLike: { "iot:Connection.Thing.ThingName": thingName(stackName, "*") },
    };
    const Statement = [
      { ...allow("iot:Connect", iotArn(this, "client", thing)), Condition },
      allow("iot:Subscribe", iotArn(this, "topicfilter", topics.target)),
      allow("iot:Receive", iotArn(this, "topic", topics.target)),
      allow("iot:Publish", iotArn(this, "topic", topics.report)),
    ];
    this.policyName = new CfnPolicy(this, "Policy", { policyDocument: { Version: "2012-10-17", Statement } }).ref;
  }
}
