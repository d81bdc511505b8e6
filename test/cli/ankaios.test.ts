import { describe, expect, test } from "vitest";
import { stringify } from "yaml";
import { corpus, shared } from "../support/shared.ts";
import { read, readPath } from "./files.ts";

const manifest = (fields = {}, config = {}) =>
  stringify({
    workloads: {
      w: { runtime: "podman", agent: "gw-1", runtimeConfig: stringify({ image: "x", ...config }), ...fields },
    },
  });
const readWorkload = async (...args) => (await read(manifest(...args))).documents[0].workloads.w;

test("a workload becomes a deployment of the same name, on its agent", async () => {
  const fields = { tags: [{ key: "owner", value: "us" }], dependencies: { db: "ADD_COND_SUCCEEDED" } };
  expect((await read(manifest(fields, { commandArgs: ["echo", "${{ kept }}"] }))).documents).toEqual([
    {
      apiVersion: "drover/v1",
      kind: "Deployment",
      name: "w",
      devices: ["gw-1"],
      workloads: {
        w: {
          image: "x",
          command: ["echo", "$${{ kept }}"],
          restart: "no",
          labels: { owner: "us" },
          dependsOn: { db: "succeeded" },
        },
      },
    },
  ]);
});

test.each([
  [{ restart: true }, "on-failure"],
  [{ restart: false }, "no"],
  [{ restartPolicy: "ALWAYS" }, "always"],
  [{ restartPolicy: "ON_FAILURE" }, "on-failure"],
])("%j restarts as %s", async (fields, restart) => {
  expect(await readWorkload(fields)).toMatchObject({ restart });
});

test("options become fields, and those that hide a container from the agent are dropped", async () => {
  const commandOptions =
    "--rm -dit --restart=always --name mine -p 80:80 -eA=b=c -v v:/v --entrypoint /bin/sh --net host";
  const { documents, warnings } = await read(manifest({}, { commandOptions: commandOptions.split(" ") }));
  expect(documents[0].workloads.w).toEqual({
    image: "x",
    restart: "always",
    ports: ["80:80"],
    env: { A: "b=c" },
    volumes: ["v:/v"],
    entrypoint: ["/bin/sh"],
    podmanArgs: ["-i", "-t", "--name", "mine", "--net", "host"],
  });
  expect(warnings).toEqual([expect.stringMatching(/f\.yaml:5: .*--rm is ignored/)]);
});

test("configs fill in the agent, the options and the files, unescaped", async () => {
  const w = {
    runtime: "podman",
    agent: "{{c.agent}}",
    configs: { c: "site" },
    files: [
      { mountPoint: "/a", data: "{{#each c.list}}{{#if (eq this '<b>')}}{{this}}{{/if}}{{/each}}" },
      { mountPoint: "/b", binaryData: "/wA=" },
    ],
    runtimeConfig: "image: x\ncommandArgs:\n  - |\n    {{> indent content=c.script}}\n",
  };
  const configs = { site: { agent: "gw-2", list: ["a", "<b>"], script: "one\ntwo" } };
  expect((await read(stringify({ apiVersion: "v1", workloads: { w }, configs }))).documents).toMatchObject([
    {
      devices: ["gw-2"],
      workloads: { w: { command: ["one\ntwo\n"], files: { "/a": "<b>" }, binaryFiles: { "/b": "/wA=" } } },
    },
  ]);
});

test("the command line says where to run what names no agent", async () => {
  const withoutAgent = manifest({ agent: undefined });
  expect((await read(withoutAgent)).refusal).toContain("--device");
  expect((await read(withoutAgent, { where: "a == 1" })).documents).toMatchObject([{ where: "a == 1" }]);
  expect((await read(manifest({ agent: "" }))).documents).toMatchObject([{ devices: [] }]);
});

test.each([
  [manifest({ configs: { a: "b" } }), /no config b/],
  [manifest({}, { comandArgs: [] }), /^f\.yaml:5: .*"commandArgs"/],
  [manifest({ runtimeConfig: "image: [" }), /^f\.yaml:5: workloads\.w\.runtimeConfig: line 1/],
])("what cannot be honored is refused (%#)", async (content, expected) => {
  expect((await read(content)).refusal).toMatch(expected);
});

describe.skipIf(!shared)("Ankaios's own files", () => {
  test.each([
    ["bad-config-alias.set-state", /web\.\$_config" is not a name/],
    ["bad-config-key.set-state", /invalid\/config" is not a name/],
    ["bad-config-reference.set-state", /_config" is not a name/],
    ["bad-workload-and-agent-names.set-state", /sleepy\.test.*\n.*agent_A\.test/],
    ["dependency-cycle", /dependency cycle/],
    ["empty-filter-mask", /empty filter mask/],
    ["malformed-api-version", /apiVersion/],
    ["missing-agent", /agent: is missing/],
    ["template-syntax-error", /cannot render the template/],
    ["unsupported-api-version", /apiVersion/],
    ["workload-name-too-long.set-state", /1 to 63/],
  ])("%s is refused for its fault", async (name, expected) => {
    expect((await readPath(corpus("ankaios-invalid", `${name}.yaml`))).refusal).toMatch(expected);
  });
});
