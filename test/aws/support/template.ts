import { readFileSync } from "node:fs";
import { join } from "node:path";
import { inject } from "vitest";

export const [account, region] = ["123456789012", "us-east-1"];
export const assembly = inject("assembly");
export const templatePath = join(assembly, "Drover.template.json");
export const template = JSON.parse(readFileSync(templatePath, "utf8"));

export const ofType = (type) =>
  Object.entries(template.Resources).flatMap(([id, resource]) =>
    resource.Type === `AWS::${type}` ? { id, ...resource } : [],
  );

const pseudo = {
  "AWS::Partition": "aws",
  "AWS::Region": region,
  "AWS::AccountId": account,
  "AWS::URLSuffix": "amazonaws.com",
  "AWS::StackId": `arn:aws:cloudformation:${region}:${account}:stack/Drover/1`,
};

/** Works out intrinsic functions. `made` has the attributes of what exists; anything else stands for itself. */
export function resolve(value, made = {}) {
  if (Array.isArray(value)) return value.map((item) => resolve(item, made));
  if (typeof value !== "object" || value === null) return value;
  if (value.Ref) return pseudo[value.Ref] ?? made[value.Ref]?.Ref ?? value.Ref;
  if (value["Fn::GetAtt"]) return made[value["Fn::GetAtt"][0]]?.[value["Fn::GetAtt"][1]] ?? value["Fn::GetAtt"][0];
  if (value["Fn::Join"]) return resolve(value["Fn::Join"][1], made).join(value["Fn::Join"][0]);
  return Object.fromEntries(Object.entries(value).map(([key, child]) => [key, resolve(child, made)]));
}

/** All that the template allows a role, by the role's logical id. */
export function statementsOf(role, made) {
  const policies = ofType("IAM::Policy").map(({ Properties }) => resolve(Properties, made));
  return policies.filter(({ Roles }) => Roles.includes(role)).flatMap(({ PolicyDocument }) => PolicyDocument.Statement);
}
