import { Stack } from "aws-cdk-lib";
import { HttpApi, HttpMethod, HttpNoneAuthorizer } from "aws-cdk-lib/aws-apigatewayv2";
import { HttpIamAuthorizer } from "aws-cdk-lib/aws-apigatewayv2-authorizers";
import { HttpLambdaIntegration } from "aws-cdk-lib/aws-apigatewayv2-integrations";
import { Construct } from "constructs";
import { requests } from "../core/api.ts";
import { enrollPath } from "../core/protocol/enrolment.ts";
import { thingName } from "../core/protocol/topics.ts";
import { DroverFunction, type Shared } from "./drover-function.ts";
import { iotArn } from "./iot-arn.ts";

/** Operators' routes behind IAM, and the one route where a token is the credential. */
export class Api extends Construct {
  readonly url: string;

  constructor(scope: Construct, id: string, shared: Shared) {
    super(scope, id);
    const { stackName } = Stack.of(this);
    const http = new HttpApi(this, "Http", { apiName: stackName, defaultAuthorizer: new HttpIamAuthorizer() });
    const methods = [HttpMethod.POST];
    this.url = http.apiEndpoint;

    const api = new DroverFunction(this, "api", shared);
    // For logs: it asks the device for them, and deletes what the reader has had.
    api.allowSendingToDevices();
    api.allow(["dynamodb:DeleteItem"], shared.table.tableArn);
    const integration = new HttpLambdaIntegration("Operators", api);
    for (const route of Object.keys(requests)) http.addRoutes({ path: `/v1/${route}`, methods, integration });

    const enroll = new DroverFunction(this, "enroll", shared);
    const [things, certificates] = [iotArn(this, "thing", thingName(stackName, "*")), iotArn(this, "cert", "*")];
    enroll.allow(["iot:CreateThing"], things);
    enroll.allow(["iot:AttachThingPrincipal"], things, certificates);
    enroll.allow(["iot:AttachPolicy", "iot:UpdateCertificate", "iot:DescribeCertificate"], certificates);
    enroll.allow(["iot:CreateCertificateFromCsr", "iot:DescribeEndpoint"], "*");
    http.addRoutes({
      path: enrollPath,
      methods,
      integration: new HttpLambdaIntegration("Devices", enroll),
      authorizer: new HttpNoneAuthorizer(),
    });
  }
}
