import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { stringify } from "yaml";
import { convert } from "../../cli/input/read-documents.ts";
import { everyField, withEachScalar } from "./every-field.ts";
import { folderWith, read, readPath } from "./files.ts";

const options = { all: true, env: {} };
const digits = "1".repeat(120_000);
const spaces = " ".repeat(120_000);
const deployment = (workload) =>
  stringify({ apiVersion: "drover/v1", kind: "Deployment", name: "d", workloads: { a: { image: "x", ...workload } } });
const compose = (service) => stringify({ name: "p", services: { a: { image: "x", ...service } } });

test.each([
  ["Drover", deployment({ stopTimeout: `${digits}x` })],
  ["Compose", compose({ stop_grace_period: `${digits}x` })],
])("a duration of 120,000 digits in a %s file is refused with a short message", async (_, text) => {
  const { refusal } = await read(text, options);
  expect(refusal).toContain("is not a duration");
  expect(refusal.length).toBeLessThan(300);
});

describe.each([
  ["Drover", (value) => deployment({ env: { NAME: value } })],
  ["Compose", (value) => compose({ environment: { NAME: value } })],
])("a variable in a %s file", (_, withValue) => {
  const largest = 128 * 1024 - 1 - "--env=NAME=".length;

  test("is accepted if podman's whole argument fits Linux's limit", async () => {
    expect((await read(withValue("x".repeat(largest)), options)).refusal).toBeUndefined();
  });

  test.each([largest + 1, 128 * 1024 - 1])("is refused at %i bytes", async (size) => {
    expect((await read(withValue("x".repeat(size)), options)).refusal).toMatch(/env\.NAME: .*128 KiB/);
  });
});

test("a device's properties are limited to 64 KiB in all", async () => {
  const device = (size) => {
    const properties = { a: "x".repeat(size), b: "x".repeat(size) };
    return stringify({ apiVersion: "drover/v1", kind: "Device", name: "gw", properties });
  };
  expect((await read(device(32_000))).refusal).toBeUndefined();
  expect((await read(device(33_000))).refusal).toMatch(/^f\.yaml:4: properties: .*64 KiB per device/);
  const nodePolicy = JSON.stringify({ properties: [{ name: "a", value: "x".repeat(66_000) }] });
  expect((await read(nodePolicy, { device: ["gw"] })).refusal).toContain("64 KiB per device");
});

// A pattern that backtracks takes many seconds on each of these values, so it shows up as a test that times out.
describe.each(Object.entries(everyField))("%s", (_, documents) => {
  const readAll = (all) => {
    const text = all.map((document) => JSON.stringify(document)).join("\n---\n");
    return convert([{ name: "/nowhere/f.yaml", text }], options);
  };

  test.each([
    ["digits", `${digits}x`],
    ["spaces", `x${spaces}x`],
    ["dashes", `x${"-".repeat(120_000)}x`],
  ])("with 120,000 %s in any field is read or refused", async (_, value) => {
    expect((await readAll(documents)).documents).not.toEqual([]);
    for (const [path, edited] of withEachScalar(documents, value))
      await readAll(edited).catch((error) => expect(error.name, path).toMatch(/^(Validation|Constraint)Error$/));
  });
});

test("a word that bundles 120,000 podman switches is refused", async () => {
  const { refusal } = await read(deployment({ podmanArgs: [`-${"i".repeat(120_000)}`] }), options);
  expect(refusal).toContain("more than 64 switches");
});

test("a .env file of 50,000 variables is read", async () => {
  const variables = Array.from({ length: 50_000 }, (_, i) => `V${i + 1}=$V${i}`);
  const folder = folderWith({ "f.yaml": compose({ user: "$V50000" }), ".env": ["V0=first", ...variables].join("\n") });
  expect((await readPath(join(folder, "f.yaml"), options)).documents[0].workloads["p-a"].user).toBe("first");
});
