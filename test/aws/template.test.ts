import { join } from "node:path";
import { App, Stack, Validations } from "aws-cdk-lib";
import { Template } from "aws-cdk-lib/assertions";
import { Table } from "aws-cdk-lib/aws-dynamodb";
import { AwsSolutionsChecks } from "cdk-nag";
import { execa } from "execa";
import { expect, test } from "vitest";
import { devicePolicy } from "../../core/protocol/device-policy.ts";
import { Drover } from "../../infra/drover.ts";
import { isAllowed } from "../../local/iot-policy.ts";
import { folderWith } from "../cli/files.ts";
import { allows } from "./support/iam.ts";
import { fireRules } from "./support/iot-rules.ts";
import { tools } from "./support/moto.ts";
import { account, ofType, region, resolve, template, templatePath } from "./support/template.ts";

const propertiesOf = (type) => ofType(type).map(({ Properties }) => resolve(Properties));
const iotArn = (resource, name) => `arn:aws:iot:${region}:${account}:${resource}/${name}`;
const newStack = () => new Stack(new App({ outdir: folderWith({}) }), "Other");

// With another id, CloudFormation would make a new, empty one.
test("what holds state keeps its logical id, and outlives the stack", () => {
  const stateful = ["DynamoDB::Table", "KMS::Key", "IoT::Policy", "ApiGatewayV2::Api"].flatMap(ofType);
  expect(stateful.map(({ id, DeletionPolicy }) => [id, DeletionPolicy])).toMatchInlineSnapshot(`
    [
      [
        "DroverStorageTableBC74E69E",
        "RetainExceptOnCreate",
      ],
      [
        "DroverStorageKeyD78D886B",
        "RetainExceptOnCreate",
      ],
      [
        "DroverDevicesPolicy0446A044",
        "RetainExceptOnCreate",
      ],
      [
        "DroverApiHttpAE92E4CE",
        undefined,
      ],
    ]
  `);
  expect(propertiesOf("DynamoDB::Table")).toMatchObject([
    { BillingMode: "PAY_PER_REQUEST", PointInTimeRecoverySpecification: { PointInTimeRecoveryEnabled: true } },
  ]);
});

test("every route needs IAM auth, but for enrolment, which is throttled on its own", () => {
  const open = propertiesOf("ApiGatewayV2::Route").filter(({ AuthorizationType }) => AuthorizationType !== "AWS_IAM");
  expect(open.map(({ RouteKey }) => RouteKey)).toEqual(["POST /v1/enroll"]);
  expect(Object.keys(propertiesOf("ApiGatewayV2::Stage")[0].RouteSettings)).toEqual(["POST /v1/enroll"]);
});

test("the template's device policy is the one that the embedded broker enforces", () => {
  expect(propertiesOf("IoT::Policy")[0].PolicyDocument.Statement).toEqual(devicePolicy("Drover", iotArn));
});

test.each([
  ["Drover:a", true, "Connect", "client/Drover:a", true],
  ["Drover:b", false, "Connect", "client/Drover:b", false],
  ["Other:a", true, "Connect", "client/Other:a", false],
  ["Drover:a", true, "Publish", "topic/Drover/Drover:a/report", true],
  ["Drover:a", true, "Publish", "topic/Drover/Drover:b/report", false],
  ["Drover:a", true, "Publish", "topic/Other/Drover:a/report", false],
  ["Drover:a", true, "Subscribe", "topicfilter/Drover/+/target", false],
  ["Drover:a", true, "Receive", "topic/Drover/Drover:b/target", false],
])("%s, attached %s: %s on %s is %s", (clientId, attached, action, resource, expected) => {
  const policy = propertiesOf("IoT::Policy")[0].PolicyDocument.Statement;
  expect(
    isAllowed(policy, { clientId, attached }, `iot:${action}`, `arn:aws:iot:${region}:${account}:${resource}`),
  ).toBe(expected);
});

test("it neither hears nor can speak to the devices of another stack, even one whose name begins alike", () => {
  const statements = propertiesOf("IAM::Policy").flatMap(({ PolicyDocument }) => PolicyDocument.Statement);
  const reach = (stack) => [
    fireRules(`${stack}/${stack}:a/report`, "{}").length > 0,
    fireRules(`$aws/events/presence/connected/${stack}:a`, JSON.stringify({ clientId: `${stack}:a` })).length > 0,
    allows(statements, "iot:Publish", iotArn("topic", `${stack}/${stack}:a/target`)),
    allows(statements, "iot:DeleteConnection", iotArn("client", `${stack}:a`)),
    allows(statements, "iot:CreateThing", iotArn("thing", `${stack}:a`)),
  ];
  expect([reach("Drover"), reach("Drover2")]).toEqual([Array(5).fill(true), Array(5).fill(false)]);
  const fixedNames = JSON.stringify(template).match(
    /"(Table|Queue|Function|Role|Rule|Dashboard|Alarm|ManagedPolicy|LogGroup)Name":"/g,
  );
  expect(fixedNames).toBeNull();
});

test("the functions leave room in an account of ten concurrent Lambdas", () => {
  const caps = propertiesOf("Lambda::EventSourceMapping").map(({ ScalingConfig }) => ScalingConfig.MaximumConcurrency);
  expect(caps.sort()).toEqual([2, 4]);
  for (const properties of propertiesOf("Lambda::Function")) {
    expect(properties).toMatchObject({ Runtime: "nodejs24.x", Architectures: ["arm64"] });
    expect(properties).not.toHaveProperty("ReservedConcurrentExecutions");
  }
});

test("the construct takes an existing table, and a stack takes one construct", () => {
  const stack = newStack();
  new Drover(stack, "Drover", { table: Table.fromTableName(stack, "Restored", "restored") });
  const other = Template.fromStack(stack);
  other.resourceCountIs("AWS::DynamoDB::Table", 0);
  other.allResourcesProperties("AWS::Lambda::Function", { Environment: { Variables: { DROVER_TABLE: "restored" } } });
  expect(JSON.stringify(other.toJSON())).not.toContain("ecr:");
  expect(() => new Drover(stack, "Second")).toThrow("can hold one");
});

test("cdk-nag finds nothing, where it does find a bare table", () => {
  const violations = (build) => {
    const stack = newStack();
    build(stack);
    const app = stack.node.root;
    const pack = new AwsSolutionsChecks(app);
    Validations.of(app).addPlugins(pack);
    return pack
      .validateScope(stack)
      .violations.map(({ ruleName, violatingResources }) => `${ruleName} ${violatingResources[0].constructPath}`);
  };
  expect(violations((stack) => new Table(stack, "Bare", { partitionKey: { name: "pk", type: "S" } }))).not.toEqual([]);
  expect(violations((stack) => new Drover(stack, "Drover", { ecrRepositories: ["fleet/*"] }))).toEqual([]);
});

test.skipIf(!tools)("cfn-lint finds nothing in the template", async () => {
  // W3005 is for a DependsOn that a reference already implies. The CDK adds those to every function.
  const args = ["--ignore-checks", "W3005", "--template", templatePath];
  // The launcher of conda-forge's cfn-lint 1.47 names a module that the package lacks.
  const main = ["-c", "from cfnlint.runner import main; main()"];
  const { stdout, exitCode } = await execa(join(tools, "bin/python"), [...main, ...args], { reject: false });
  expect([stdout, exitCode]).toEqual(["", 0]);
});

test.skipIf(!tools)("actionlint finds nothing in the workflow", async () => {
  expect(await execa(join(tools, "bin/actionlint"), [".github/workflows/test.yml"], { reject: false })).toMatchObject({
    stdout: "",
    exitCode: 0,
  });
});

test("the LocalStack suite refuses to run without its endpoint", async () => {
  const result = await execa("npm", ["run", "--silent", "test:localstack"], {
    env: { AWS_ENDPOINT_URL: undefined },
    reject: false,
  });
  expect(result).toMatchObject({ exitCode: 1, stderr: expect.stringContaining("AWS_ENDPOINT_URL") });
});
