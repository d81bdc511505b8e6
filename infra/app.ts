import { App, CfnOutput, Stack } from "aws-cdk-lib";
import { ControlPlane } from "./control-plane.ts";

const app = new App();
const stack = new Stack(app, app.node.tryGetContext("stackName") ?? "Drover", {
  description: "Drover: runs containers on fleets of Linux gateways",
});
const { apiUrl } = new ControlPlane(stack, "ControlPlane");
new CfnOutput(stack, "ApiUrl", { value: apiUrl });
