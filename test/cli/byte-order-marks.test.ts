import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { stringify } from "yaml";
import { parseKube } from "../../core/documents/workload/kube.ts";
import { everyField } from "./every-field.ts";
import { folderWith, read, readPath } from "./files.ts";

const options = { name: "p", all: true, env: {} };
const samples = {
  drover: everyField.drover,
  ankaios: [...everyField.ankaios, { apiVersion: "v1", configs: { other: "x" } }],
  compose: [...everyField.compose, { services: { d: { image: "x" } } }],
  balena: [...everyField.balena, { services: { d: { image: "x" } } }],
  horizon: everyField.horizon,
  kubernetes: everyField.kubernetes,
};

describe.each([
  ["a separator between them", (texts, bom) => texts.map((text) => bom + text).join("---\n")],
  ["a separator at the start of each", (texts, bom) => texts.map((text) => `${bom}---\n${text}`).join("")],
  ["a comment at the start of each", (texts, bom) => texts.map((text) => `${bom}# a\n---\n${text}`).join("")],
  ["CRLF", (texts, bom) => texts.map((text) => `${bom}---\n${text}`.replaceAll("\n", "\r\n")).join("")],
])("concatenated files with byte order marks and %s", (_, concatenate) => {
  const joined = (documents, bom) =>
    concatenate(
      documents.map((document) => stringify(document, { aliasDuplicateObjects: false })),
      bom,
    );

  test.each(Object.entries(samples))("read like clean %s files", async (_, documents) => {
    const clean = await read(joined(documents, ""), options);
    expect(clean.refusal).toBeUndefined();
    expect((await read(joined(documents, "\uFEFF"), options)).documents).toEqual(clean.documents);
  });

  test("are read inside kube", async () => {
    const manifests = everyField.kubernetes.slice(0, 3);
    const workloads = { a: { kube: joined(manifests, "\uFEFF") } };
    const document = { apiVersion: "drover/v1", kind: "Deployment", name: "d", workloads };
    for (const text of [stringify(document), JSON.stringify(document)])
      expect(parseKube((await read(text, options)).documents[0].workloads.a.kube)).toEqual(manifests);
  });
});

test("concatenated .env files with byte order marks lose no variable", async () => {
  const folder = folderWith({
    "f.yaml": "services: {a: {image: x, env_file: app.env}}",
    "app.env": "\uFEFFA=1\n\uFEFFB=2\n",
  });
  expect((await readPath(join(folder, "f.yaml"), options)).documents[0].workloads["p-a"].env).toEqual({
    A: "1",
    B: "2",
  });
});
