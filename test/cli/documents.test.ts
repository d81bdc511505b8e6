import { join } from "node:path";
import { expect, test } from "vitest";
import { runProgram } from "../support/cli.ts";
import { folderWith, read, readPath } from "./files.ts";

const head = "apiVersion: drover/v1\nkind: Deployment\nname: d\nall: true\nworkloads:\n  a:\n";
/** The fields start on line 8. */
const withFields = (...lines) => `${head}    image: app:1\n${lines.map((line) => `    ${line}\n`).join("")}`;
const readWorkload = async (text) => (await read(text)).documents[0].workloads.a;

const clean = withFields("command:", "  - |", "    two", "    lines é");

test.each([
  ["a byte order mark", `\uFEFF${clean}`],
  ["CRLF", clean.replaceAll("\n", "\r\n")],
  ["UTF-16", Buffer.from(`\uFEFF${clean}`, "utf16le")],
  ["comments and empty documents", `# c\n---\n---\n${clean}...\n---\n# end\n`],
])("a file with %s reads like a clean one", async (_, content) => {
  expect((await read(content)).documents).toEqual((await read(clean)).documents);
});

test("a value keeps its spelling", async () => {
  const { env, command, restart } = await readWorkload(
    withFields(
      "env: {A: 1.10, B: 007, C: True, D: 12345678901234567890, E: no, 1e3: 5}",
      "command: [x, 0x1F, FALSE]",
      "restart: no",
    ),
  );
  expect(env).toEqual({ A: "1.10", B: "007", C: "True", D: "12345678901234567890", E: "no", "1e3": "5" });
  expect([command, restart]).toEqual([["x", "0x1F", "FALSE"], "no"]);
});

test("anchors and merge keys work", async () => {
  const { documents } = await read(
    `${head.replace("a:\n", "a: &a\n")}    image: x\n    user: u\n  b: {<<: *a, user: v}\n`,
  );
  expect(documents[0].workloads.b).toEqual({ image: "x", user: "v" });
});

const bomb = [..."abcdefghij"].map(
  (name, i) => `${name}: &${name} [${Array(9).fill(i ? `*${"abcdefghij"[i - 1]}` : "x")}]`,
);

test.each([
  [withFields("comand: [x]"), /^f\.yaml:8: workloads\.a\.comand: unknown key.*"command"/],
  [`${head}    user: u\n`, /^f\.yaml:6: workloads\.a\.image: is required/],
  [withFields("ports:", "  - 80:80", "  - 99999:80"), /^f\.yaml:10: workloads\.a\.ports\[1\]: 99999 is not a port/],
  [withFields("image: again"), /^f\.yaml:8: image is given twice/],
  [withFields("env: {A: [1"), /^f\.yaml:\d+: /],
  [withFields("env:", "  A: ${{ site }}"), /^f\.yaml:9: .*is not known/],
  [withFields("env:", "  A: {secert: s}"), /^f\.yaml:9: .*\n.*secert: unknown key/],
  [withFields("env: {__proto__: x}"), /^f\.yaml:8: .*cannot be used as a key/],
  [withFields("podmanArgs: [--rm]"), /^f\.yaml:8: .*--rm is not allowed/],
  [withFields("podmanArgs: [--restart=always]"), /restart field/],
  [withFields("drain: wait-exit"), /^f\.yaml:8: .*needs restart: no/],
  [withFields("files: {../x: y}"), /^f\.yaml:8: .*absolute path/],
  [withFields("networks: [host, app]"), /^f\.yaml:8: .*host cannot be combined/],
  [withFields("healthcheck: {command: x, interval: 1ms}"), /^f\.yaml:8: .*at least 100ms/],
  [
    withFields("kube: '{kind: Pod, metadata: {name: p}, spec: {containers: [{name: c, image: i}]}}'"),
    /^f\.yaml:7: .*cannot be used with kube/,
  ],
  [`${head}    kube: "{kind: Service, metadata: {name: s}}"`, /^f\.yaml:7: .*kind: must be Pod or/],
  [`${head}    kube: "a: ["`, /^f\.yaml:7: workloads\.a\.kube: /],
  [withFields("dependsOn: {a: running}"), /^f\.yaml:8: .*cycle: a → a/],
  [withFields("user: !secret x"), /^f\.yaml:8: .*!secret/],
  [`${withFields()}rollout: {waves: [0]}\n`, /^f\.yaml:8: rollout\.waves\[0\]: must be a count/],
  [`${withFields()}rollout: {waves: [site ==]}\n`, /^f\.yaml:8: .*expected a value/],
  [`${withFields()}rollout: {maxFailed: 120%}\n`, /^f\.yaml:8: rollout\.maxFailed/],
  [`${withFields()}replaces: d\n`, /^f\.yaml:8: replaces: cannot be/],
  [`${withFields()}where: a ==\n`, /^f\.yaml:8: where: expected a value at column 5/],
  [`${withFields()}devices: [a]\n`, /exactly one of where, devices or all/],
  [`${withFields()}---\n${withFields()}`, /^f\.yaml:9: Deployment d is given twice/],
  [
    "apiVersion: drover/v1\nkind: Device\nname: a\nproperties: {drover.arch: x}",
    /^f\.yaml:4: .*reported by the device/,
  ],
  [Buffer.from("a: 1\nb: caf\xe9\n", "latin1"), /^f\.yaml:2: is not UTF-8/],
  ["apiVersion:\u00a0drover/v1\nkind: Device\n", /^f\.yaml:1: .*no-break space/],
  ["# nothing\n", /contains no documents/],
  ["[".repeat(100_000), /limit of 32/],
  ["a: &a [*a]", /limit of 32/],
  [bomb.join("\n"), /aliases expand/],
  [withFields(`files: {/a: ${"x".repeat(800_000)}}`), /768 KiB/],
  ["#".repeat(4 * 1024 * 1024 + 1), /4 MiB/],
])("bad input is refused with its place and cause (%#)", async (content, expected) => {
  expect((await read(content)).refusal).toMatch(expected);
});

test("a folder is read in order, without hidden files and those of other kinds", async () => {
  const device = (name) => JSON.stringify({ apiVersion: "drover/v1", kind: "Device", name });
  const folder = folderWith({ "b.yml": device("b"), "a/a.json": device("a"), ".git/x.yaml": "{", "README.md": "{" });
  expect((await readPath(folder)).documents.map(({ name }) => name)).toEqual(["a", "b"]);
});

test("the examples are valid, and what convert prints reads back the same", async () => {
  const convert = (args, options) => runProgram("drover", ["convert", ...args], options);
  const files = ["-f", "examples/devices.yaml", "-f", "examples/deployments.yaml"];
  const { json } = await convert([...files, "-o", "json"]);
  expect(json).toHaveLength(5);
  for (const input of [(await convert(files)).stdout, JSON.stringify(json)]) {
    expect((await convert(["-f", "-", "-o", "json"], { input })).json).toEqual(json);
  }
});

test.each([
  ["site == berlin && drover.memory > 1", 0],
  ["drover.name == gw-2", 1],
  ["site ==", 2],
])("match %s on a file exits %i", async (constraint, exitCode) => {
  const device = "apiVersion: drover/v1\nkind: Device\nname: gw-1\nproperties: {site: berlin, drover.memory: 512}\n";
  const file = join(folderWith({ "device.yaml": device }), "device.yaml");
  expect(await runProgram("drover", ["match", constraint, "-f", file])).toMatchObject({ exitCode });
});

test.each([
  ["nonsense"],
  ["apply"],
  ["apply -f examples/devices.yaml --timeout soon"],
  ["get things"],
  ["set gw-1 novalue"],
  ["delete"],
])("drover %s is bad usage", async (command) => {
  expect(await runProgram("drover", command.split(" "))).toMatchObject({ exitCode: 2, stdout: "" });
});
