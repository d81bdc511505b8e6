import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { execa } from "execa";
import { afterAll, beforeAll, expect, test } from "vitest";

const out = mkdtempSync(join(tmpdir(), "drover-cdk-"));
let resources = [];
const ofType = (type) => resources.filter(({ Type }) => Type === `AWS::${type}`);
const propertiesOf = (type) => ofType(type).map(({ Properties }) => Properties);

beforeAll(async () => {
  // With no credentials at all, the CLI asks nobody whose account this is.
  const env = {
    AWS_ACCESS_KEY_ID: undefined,
    AWS_SECRET_ACCESS_KEY: undefined,
    AWS_PROFILE: undefined,
    AWS_CONFIG_FILE: "/dev/null",
    AWS_SHARED_CREDENTIALS_FILE: "/dev/null",
  };
  await execa("cdk", ["synth", "--quiet", "--output", out], { preferLocal: true, env });
  resources = Object.values(JSON.parse(readFileSync(join(out, "Drover.template.json"), "utf8")).Resources);
}, 180_000);

afterAll(() => rmSync(out, { recursive: true }));

test("every route needs IAM auth, but for enrolment", () => {
  const routes = propertiesOf("ApiGatewayV2::Route");
  expect(routes.length).toBeGreaterThan(5);
  const open = routes.filter(({ AuthorizationType }) => AuthorizationType !== "AWS_IAM");
  expect(open.map(({ RouteKey }) => RouteKey)).toEqual(["POST /v1/enroll"]);
});

test("the device policy names only the connecting thing's own id and topics", () => {
  const [{ PolicyDocument }] = propertiesOf("IoT::Policy");
  const grants = PolicyDocument.Statement.map(({ Action, Resource }) => `${Action} ${Resource["Fn::Join"][1].at(-1)}`);
  const thing = "${iot:Connection.Thing.ThingName}";
  expect(grants).toEqual([
    `iot:Connect :client/${thing}`,
    `iot:Subscribe :topicfilter/Drover/${thing}/target`,
    `iot:Receive :topic/Drover/${thing}/target`,
    `iot:Publish :topic/Drover/${thing}/report`,
  ]);
  expect(PolicyDocument.Statement[0].Condition.Bool).toEqual({ "iot:Connection.Thing.IsAttached": "true" });
});

test("the queues leave room in an account of ten concurrent Lambdas", () => {
  const caps = propertiesOf("Lambda::EventSourceMapping").map(({ ScalingConfig }) => ScalingConfig.MaximumConcurrency);
  expect(caps.sort()).toEqual([2, 4]);
  expect(propertiesOf("Lambda::Function").filter((one) => "ReservedConcurrentExecutions" in one)).toEqual([]);
});

test("each of the five bundles loads, with the variables that the template gives it", async () => {
  const functions = ofType("Lambda::Function");
  expect(functions).toHaveLength(5);
  for (const { Properties, Metadata } of functions) {
    expect(Properties).toMatchObject({ Runtime: "nodejs24.x", Architectures: ["arm64"], Handler: "index.handler" });
    const env = Object.fromEntries(Object.keys(Properties.Environment.Variables).map((name) => [name, "x"]));
    const bundle = join(out, Metadata["aws:asset:path"], "index.mjs");
    const probe = `import(${JSON.stringify(bundle)}).then(({ handler }) => console.log(typeof handler))`;
    expect((await execa(process.execPath, ["-e", probe], { env })).stdout).toBe("function");
  }
});
