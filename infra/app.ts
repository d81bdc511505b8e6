import { readFile } from "node:fs/promises";
import { Table } from "aws-cdk-lib/aws-dynamodb";
import { Key } from "aws-cdk-lib/aws-kms";
import { Topic } from "aws-cdk-lib/aws-sns";
import { Annotations, App, Stack } from "aws-cdk-lib/core";
import { bundleFunctions } from "./bundle.ts";
import { Drover } from "./drover.ts";

const app = new App();

// The CDK accepts any context key, so a misspelled one would be ignored without a word.
const givenKeys = Object.keys(app.node.getAllContext());

/** From `cdk deploy -c NAME=VALUE`, or from `context` in cdk.json. */
function given<T>(name: string, read: (value: string) => T): T | undefined {
  const typo = givenKeys.find((key) => key !== name && key.toLowerCase().replace(/[-_]/g, "") === name.toLowerCase());
  if (typo) throw new Error(`the context key ${typo} is unknown; did you mean ${name}?`);
  const value: unknown = app.node.tryGetContext(name);
  return value === undefined || value === "" ? undefined : read(String(value));
}

const stack = new Stack(app, given("stackName", String) ?? "Drover", {
  description: "Drover: runs containers on fleets of Linux gateways",
  terminationProtection: given("terminationProtection", (value) => {
    if (value !== "true" && value !== "false") throw new Error("terminationProtection must be true or false");
    return value === "true";
  }),
});

// CloudFormation does not remember these, and a deploy without them would switch to a new, empty table or key.
const { context: saved = {} } = JSON.parse(await readFile("cdk.json", "utf8"));
for (const name of ["table", "key"].filter((option) => given(option, String) && !saved[option])) {
  Annotations.of(stack).addWarningV2(
    `drover:unsaved-${name}`,
    `Add "${name}": "${given(name, String)}" to "context" in cdk.json. A later deploy without it would switch the stack to a new, empty ${name}.`,
  );
}

await bundleFunctions();

new Drover(stack, "Drover", {
  table: given("table", (name) => Table.fromTableName(stack, "Table", name)),
  key: given("key", (arn) => Key.fromKeyArn(stack, "Key", arn)),
  alarmTopic: given("alarmTopic", (arn) => Topic.fromTopicArn(stack, "Alarms", arn)),
  ecrRepositories: given("ecr", (names) => names.split(",")),
  reconcileConcurrency: given("reconcileConcurrency", Number),
  ingestConcurrency: given("ingestConcurrency", Number),
  memorySize: given("memorySize", Number),
});
