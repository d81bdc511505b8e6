import { join } from "node:path";
import { Ajv } from "ajv";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { parseAllDocuments, stringify } from "yaml";
import { documentSchema } from "../../cli/commands/schema.ts";
import { convert } from "../../cli/input/read-documents.ts";
import { runProgram } from "../support/cli.ts";
import { folderWith, read } from "./files.ts";

const json = (value) => `${JSON.stringify(value, null, 2)}\n`;
const pod = {
  apiVersion: "v1",
  kind: "Pod",
  metadata: { name: "p" },
  spec: { containers: [{ name: "c", image: "x" }] },
};

const samples = {
  drover: stringify({
    apiVersion: "drover/v1",
    kind: "Deployment",
    name: "d",
    where: "a == 1",
    rollout: { waves: [1, "50%"] },
    workloads: { a: { image: "x", command: "echo é", env: { A: 1 }, ports: [80], networks: ["n"], restart: "no" } },
  }),
  ankaios: stringify({
    apiVersion: "v1",
    workloads: {
      a: {
        runtime: "podman",
        agent: "{{c.agent}}",
        configs: { c: "config" },
        files: [{ mountPoint: "/f", data: "{{#each c.list}}{{this}}{{/each}}" }],
        runtimeConfig: 'image: x\ncommandOptions: ["-p", "80:80"]\n',
      },
    },
    configs: { config: { agent: "gw-1", list: ["é"] } },
  }),
  compose: stringify({
    services: {
      a: {
        image: "x:${TAG:-1}",
        ports: ["80:80", { target: 1 }],
        environment: ["A=é"],
        depends_on: ["b"],
        secrets: ["s"],
      },
      b: { image: "x", volumes: ["v:/v"], healthcheck: { test: ["CMD", "true"] }, ulimits: { nofile: 1 } },
      c: { extends: "b", links: ["a:x"], networks: ["n"], deploy: { restart_policy: { condition: "any" } } },
    },
    secrets: { s: { external: true } },
  }),
  balena: stringify({ services: { a: { image: "x", ports: ["80"], labels: { "io.balena.features.dbus": "1" } } } }),
  horizon: json([
    {
      url: "web",
      version: "1.0.0",
      arch: "amd64",
      requiredServices: [],
      userInput: [{ name: "A", defaultValue: "é" }],
      deployment: { services: { web: { image: "x", ports: [{ HostPort: "80:80" }], environment: ["B=1"] } } },
    },
    {
      service: { name: "web", serviceVersions: [{ version: "1.0.0" }] },
      constraints: ["a == 1"],
      properties: [{ name: "n", value: 1, type: "int" }],
      userInput: [{ serviceUrl: "web", serviceVersionRange: "[1.0.0,2)", inputs: [{ name: "A", value: 2 }] }],
    },
  ]),
  kubernetes: [
    stringify(pod),
    stringify({
      kind: "MachineDrainRule",
      metadata: { name: "r" },
      spec: { drain: { behavior: "Skip" }, pods: [{ selector: { matchLabels: { a: "é" } } }] },
    }),
  ].join("---\n"),
};
const options = { name: "p", all: true, env: {} };

describe.each(Object.entries(samples))("%s", (format, clean) => {
  const commented = format === "horizon" ? `/* a */\n${clean}// b\n` : `# a\n---\n---\n${clean}...\n---\n# b\n`;
  // A pod manifest keeps its original text, so manifests are compared after parsing.
  const meaning = async (content) =>
    JSON.stringify((await read(content, options)).documents, (key, value) =>
      key === "kube" ? parseAllDocuments(value) : value,
    );

  test.each([
    ["a byte order mark", `\uFEFF${clean}`],
    ["CRLF", clean.replaceAll("\n", "\r\n")],
    ["UTF-16", Buffer.from(`\uFEFF${clean}`, "utf16le")],
    ["big-endian UTF-16", Buffer.from(`\uFEFF${clean}`, "utf16le").swap16()],
    ["trailing blanks", clean.replaceAll("\n", "  \n")],
    ["comments and empty documents", commented],
  ])("with %s reads like the clean file", async (_, content) => {
    expect(await meaning(clean)).toContain("drover/v1");
    expect(await meaning(content)).toBe(await meaning(clean));
  });

  const readsOrRefuses = async (text) => {
    try {
      await convert([{ name: "/nowhere/f.yaml", text }], options);
    } catch (error) {
      if (error.name !== "ValidationError") throw error;
      expect(error.message).toContain("f.yaml");
    }
  };

  test("with any of its text damaged is read or refused", async () => {
    const piece = fc.constantFrom("", "\n", "${", "{{", "*a", "&a ", "<<: ", "\0", ..."{}[]:-#\"'$ ,!|>%\\/");
    const edits = fc.array(fc.tuple(fc.nat(clean.length), fc.nat(6), piece), { minLength: 1, maxLength: 3 });
    const damaged = edits.map((all) =>
      all.reduce((text, [at, cut, put]) => text.slice(0, at) + put + text.slice(at + cut), clean),
    );
    await fc.assert(fc.asyncProperty(damaged, readsOrRefuses), {
      seed: 1,
      numRuns: Number(process.env.FUZZ_RUNS ?? 200),
    });
  });

  test("with any value in any place is read or refused", async () => {
    const roots = parseAllDocuments(clean).flatMap((document) => document.toJS());
    const pathsIn = (value, path) =>
      typeof value === "object"
        ? Object.keys(value).flatMap((key) => [[...path, key], ...pathsIn(value[key], [...path, key])])
        : [];
    const odd = fc.constantFrom(
      null,
      "",
      -1,
      true,
      [],
      [null],
      [[]],
      {},
      { a: null },
      "constructor",
      "a:b:c:d",
      "$",
      "(",
    );
    const swapped = fc
      .tuple(fc.constantFrom(...pathsIn(roots, [])), fc.oneof(odd, odd, fc.jsonValue()))
      .map(([path, value]) => {
        const copy = structuredClone(roots);
        path.slice(0, -1).reduce((parent, key) => parent[key], copy)[path.at(-1)] = value;
        return JSON.stringify(copy);
      });
    await fc.assert(fc.asyncProperty(swapped, readsOrRefuses), {
      seed: 1,
      numRuns: Number(process.env.FUZZ_RUNS ?? 200),
    });
  });
});

const letters = "abcdefghij";
const bomb = [...letters].map((name, i) => `x-${name}: &${name} [${Array(9).fill(i ? `*${letters[i - 1]}` : "x")}]`);
const doubling = [...Array(40).keys()].map((i) => `V${i + 1}=$V${i}$V${i}`);
const loops = `${"{{#each @root.c}}".repeat(8)}x${"{{/each}}".repeat(8)}`;
const templated = { runtime: "podman", agent: "a", configs: { c: "c" }, runtimeConfig: loops };

test.each([
  ["aliases", { "f.yaml": `${bomb.join("\n")}\n${samples.compose}` }, /aliases expand/],
  ["variables", { "f.yaml": samples.compose, ".env": ["V0=x", ...doubling].join("\n") }, /variables expand/],
  ["loops", { "f.yaml": stringify({ workloads: { a: templated }, configs: { c: [..."x".repeat(50)] } }) }, /loops/],
  ["one long list", { "f.yaml": `services: [${"1,".repeat(2_000_000)}]` }, /limit/],
  ["many long lists", { "f.yaml": `--- [${"1,".repeat(100_000)}]\n`.repeat(20) }, /limit/],
  ["many long values", { "f.yaml": `---\na: [${"1,".repeat(100_000)}]\n`.repeat(20) }, /limit/],
  ["documents", { "f.yaml": "--- a\n".repeat(690_000) }, /limit/],
])("a bomb of %s is refused within a heap of 256 MB", async (_, files, expected) => {
  const args = ["validate", "--all", "-f", join(folderWith(files), "f.yaml")];
  const { exitCode, stderr } = await runProgram("drover", args, { env: { NODE_OPTIONS: "--max-old-space-size=256" } });
  expect([exitCode, stderr.slice(0, 500)]).toEqual([2, expect.stringMatching(expected)]);
});

test("the JSON Schema takes what people write and what convert prints, and no unknown key", async () => {
  const isValid = new Ajv({ strict: false, validateFormats: false }).compile(documentSchema());
  const written = parseAllDocuments(samples.drover)[0].toJS();
  const read = await Promise.all(Object.values(samples).map((text) => convert([{ name: "f.yaml", text }], options)));
  const converted = read.flatMap(({ documents }) => documents);
  for (const document of [written, ...converted]) expect(isValid(document), JSON.stringify(isValid.errors)).toBe(true);
  expect(isValid({ ...written, workloads: { a: { imag: "x" } } })).toBe(false);
});
