import { AccessLogFormat } from "aws-cdk-lib/aws-apigateway";
import {
  type CfnStage,
  HttpApi,
  HttpMethod,
  HttpNoneAuthorizer,
  HttpStage,
  LogGroupLogDestination,
} from "aws-cdk-lib/aws-apigatewayv2";
import { HttpIamAuthorizer } from "aws-cdk-lib/aws-apigatewayv2-authorizers";
import { HttpLambdaIntegration } from "aws-cdk-lib/aws-apigatewayv2-integrations";
import { LogGroup } from "aws-cdk-lib/aws-logs";
import { Stack } from "aws-cdk-lib/core";
import { Construct } from "constructs";
import { requests } from "../core/api/schemas.ts";
import { enrollPath } from "../core/protocol/enrollment.ts";
import { thingName } from "../core/protocol/topics.ts";
import type { Environment } from "../functions/aws/environment.ts";
import { acknowledge } from "./acknowledge.ts";
import { DroverFunction, type Shared } from "./drover-function.ts";
import { iotArn } from "./iot-arn.ts";

const logged = {
  id: "$context.requestId",
  time: "$context.requestTime",
  route: "$context.routeKey",
  status: "$context.status",
  caller: "$context.identity.userArn",
  address: "$context.identity.sourceIp",
};

/** Operators' routes behind IAM, and the one route where a token is the credential. */
export class Api extends Construct {
  readonly http: HttpApi;

  constructor(scope: Construct, id: string, shared: Shared) {
    super(scope, id);
    const { stackName } = Stack.of(this);
    const http = new HttpApi(this, "Http", {
      apiName: stackName,
      defaultAuthorizer: new HttpIamAuthorizer(),
      createDefaultStage: false,
    });
    const methods = [HttpMethod.POST];
    this.http = http;

    const api = new DroverFunction(this, "api", shared);
    api.allowServingDevices();
    api.allow(["kms:GenerateDataKey"], shared.key.keyArn);
    api.addEnvironment("DROVER_API_URL" satisfies keyof Environment, http.apiEndpoint);
    // One permission for all routes, because Lambda can refuse many that are added at once.
    const integration = new HttpLambdaIntegration("Operators", api, { scopePermissionToRoute: false });
    for (const route of Object.keys(requests)) http.addRoutes({ path: `/v1/${route}`, methods, integration });

    const enroll = new DroverFunction(this, "enroll", shared);
    const [things, certificates] = [iotArn(this, "thing", thingName(stackName, "*")), iotArn(this, "cert", "*")];
    enroll.allow(["iot:CreateThing"], things);
    enroll.allow(["iot:AttachThingPrincipal"], things, certificates);
    enroll.allow(["iot:AttachPolicy", "iot:UpdateCertificate", "iot:DescribeCertificate"], certificates);
    enroll.allow(["iot:CreateCertificateFromCsr", "iot:DescribeEndpoint"], "*");
    const [open] = http.addRoutes({
      path: enrollPath,
      methods,
      integration: new HttpLambdaIntegration("Devices", enroll),
      authorizer: new HttpNoneAuthorizer(),
    });
    if (!open) return;
    acknowledge(open, "APIG4", "A device has no IAM identity before it enrols; its token is the credential");

    const accessLog = new LogGroup(this, "AccessLog", { retention: shared.logRetention });
    const stage = new HttpStage(this, "Stage", {
      httpApi: http,
      autoDeploy: true,
      throttle: { rateLimit: 100, burstLimit: 200 },
      accessLogSettings: {
        destination: new LogGroupLogDestination(accessLog),
        format: AccessLogFormat.custom(JSON.stringify(logged)),
      },
    });
    // Under IoT Core's ten certificate updates a second, and too few for the open route to take every Lambda.
    const routeSettings = { [`POST ${enrollPath}`]: { ThrottlingRateLimit: 4, ThrottlingBurstLimit: 4 } };
    (stage.node.defaultChild as CfnStage).routeSettings = routeSettings;
    stage.node.addDependency(open);
  }
}
