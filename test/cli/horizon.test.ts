import { expect, test } from "vitest";
import { folderWith, readPath } from "./files.ts";

const definition = (url, fields = {}, container = {}) => ({
  org: "us",
  url,
  version: "1.0.0",
  arch: "amd64",
  deployment: { services: { [url]: { image: `us/${url}`, ...container } } },
  ...fields,
});
const policy = (name, fields = {}, serviceVersions = [{ version: "1.0.0" }]) => ({
  service: { name, org: "us", arch: "*", serviceVersions },
  ...fields,
});
const input = (serviceUrl, values) => ({
  serviceUrl,
  inputs: Object.entries(values).map(([name, value]) => ({ name, value })),
});

function readAll(files, options = {}) {
  const texts = Object.entries(files).map(([name, value]) => [`${name}.json`, JSON.stringify(value, null, 2)]);
  return readPath(folderWith(Object.fromEntries(texts)), { env: {}, ...options });
}

test("both policies' constraints hold, with the built-ins under Drover's names", async () => {
  const { documents } = await readAll({
    definition: definition("web", {}, { ports: [{ HostPort: "81:80/tcp", HostIP: "127.0.0.1" }], privileged: true }),
    deployment: policy("web", { constraints: ["a == 1 OR b == 2"], properties: [{ name: "tier", value: "x" }] }),
    "service.policy": { constraints: ["openhorizon.memory >= 100"] },
  });
  expect(documents).toMatchObject([
    {
      name: "web",
      where:
        "(a == 1 OR b == 2) && drover.memory >= 100 && drover.arch == amd64 && openhorizon.allowPrivileged == true",
      properties: { tier: "x", "openhorizon.service.version": "1.0.0" },
      workloads: { web: { image: "docker.io/us/web", restart: "always", ports: ["127.0.0.1:81:80/tcp"] } },
    },
  ]);
});

test("a node policy becomes the device that --device names", async () => {
  const node = {
    properties: [
      { name: "zones", value: "a,b", type: "list of strings" },
      { name: "n", value: 1 },
    ],
    constraints: ["replaced == true"],
    deployment: { properties: [{ name: "n", value: 2 }], constraints: ["tier == x"] },
  };
  expect((await readAll({ node }, { device: ["gw-1"] })).documents).toMatchObject([
    { kind: "Device", name: "gw-1", properties: { zones: ["a", "b"], n: 2 }, accepts: "tier == x" },
  ]);
  expect((await readAll({ node })).refusal).toContain("--device");
});

test("the preferred version is deployed, once for each architecture", async () => {
  const versions = [
    { version: "1.0.0", priority: { priority_value: 2 } },
    { version: "2.0.0", priority: { priority_value: 1 } },
  ];
  const { documents, warnings } = await readAll({
    old: definition("web"),
    x86: definition("web", { version: "2.0.0" }, { image: "us/x86" }),
    arm: definition("web", { version: "2.0.0", arch: "arm64" }, { image: "us/arm" }),
    deployment: policy("web", {}, versions),
  });
  expect(documents.map(({ where, workloads }) => [where, workloads.web.image])).toEqual([
    ["drover.arch == arm64", "docker.io/us/arm"],
    ["drover.arch == amd64", "docker.io/us/x86"],
  ]);
  expect(warnings).toEqual([expect.stringContaining("only 2.0.0 is deployed")]);
});

test("user input goes from the default to the policy to the node", async () => {
  const userInput = ["A", "B", "C"].map((name) => ({ name, type: "string", defaultValue: "default" }));
  const files = {
    definition: definition("web", { userInput }),
    deployment: policy("web", { userInput: [input("web", { B: "policy", C: "policy" })] }),
    node: { properties: [] },
    userinput: [input("web", { C: "node" })],
  };
  const [device, { workloads }] = (await readAll(files, { device: ["gw-1"] })).documents;
  expect({ ...workloads.web.env, ...device.env.web }).toMatchObject({ A: "default", B: "policy", C: "node" });
});

test("a required service is the same workload for all that need it, on a network that they join", async () => {
  const requiredServices = [{ url: "gps", org: "us", versionRange: "[1.0.0,2.0.0)" }];
  const files = {
    a: definition("a", { requiredServices }),
    b: definition("b", { requiredServices }),
    gps: definition("gps"),
    tooNew: definition("gps", { version: "2.0.0" }, { image: "us/new" }),
  };
  const [a, b] = (await readAll(files, { all: true })).documents;
  expect(a.workloads.gps).toEqual(b.workloads.gps);
  expect(a.workloads).toMatchObject({
    a: { dependsOn: { gps: "running" }, networks: { "hzn-gps": {} } },
    gps: { image: "docker.io/us/gps", networks: { "hzn-gps": { aliases: ["gps"] } } },
  });
  expect((await readAll({ a: files.a }, { all: true })).refusal).toMatch(/definition of gps for amd64 is missing/);
});

test("variables come from the environment, and then from each folder's own hzn.json", async () => {
  const inFolder = (name) => ({
    [`${name}/hzn`]: { MetadataVars: { NAME: name, TAG: "file" } },
    [`${name}/definition`]: definition("$NAME", {}, { image: "us/$NAME:${TAG}" }),
  });
  const { documents } = await readAll({ ...inFolder("a"), ...inFolder("b") }, { all: true, env: { TAG: "shell" } });
  expect(documents.map(({ name, workloads }) => workloads[name].image)).toEqual([
    "docker.io/us/a:shell",
    "docker.io/us/b:shell",
  ]);
});

test("a secret is bound by the deployment policy", async () => {
  const web = definition("web", {}, { secrets: { key: {} } });
  const secretBinding = [{ serviceUrl: "web", secrets: [{ key: "vault-key" }] }];
  const { documents } = await readAll({ web, deployment: policy("web", { secretBinding }) });
  expect(documents[0].workloads.web.files).toEqual({ "/open-horizon-secrets/key": { secret: "vault-key" } });
  expect((await readAll({ web, deployment: policy("web") })).refusal).toContain("no secretBinding");
});

test.each([
  ["a node policy", { node: { properties: [], constraint: ["a == 1"] } }, "node.json:3: constraint"],
  ["its section", { node: { deployment: { constraint: ["a == 1"] } } }, "node.json:3: deployment.constraint"],
  [
    "a service policy",
    { web: definition("web"), service: { constraints: [], propertys: [] } },
    "service.json:3: propertys",
  ],
  ["a definition", { web: definition("web", { requiredService: [] }) }, ": requiredService"],
  [
    "its deployment",
    { web: definition("web", { deployment: { ...definition("web").deployment, x: 1 } }) },
    "deployment.x",
  ],
  ["user input", { web: definition("web"), input: { serviceUrl: "web", input: [] } }, "input.json:3: input"],
])("a misspelled key of %s is not dropped silently", async (_, files, place) => {
  const { warnings } = await readAll(files, { device: ["gw-1"] });
  expect(warnings).toEqual([expect.stringContaining(`${place}: is ignored`)]);
});

test("a misspelled HostIP is refused, as the port would be open on every address", async () => {
  const web = definition("web", {}, { ports: [{ HostPort: "80:80", HostAddress: "127.0.0.1" }] });
  expect((await readAll({ web }, { all: true })).refusal).toContain("HostAddress: unknown key");
});

test("a policy that is refused is not also said to lack its definition", async () => {
  const { refusal } = await readAll({ node: { properties: [{ nam: "a", value: 1 }] } }, { device: ["gw-1"] });
  expect(refusal).toContain("node.json:4: properties[0].nam");
  expect(refusal).not.toContain("definition");
});
