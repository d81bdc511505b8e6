import { describe, expect, test } from "vitest";
import { emptyCatalog } from "../../core/catalog/catalog.ts";
import { Deployment } from "../../core/documents/deployment/deployment.ts";
import { diff } from "../../core/target/diff.ts";
import { computeTarget, targetDigest } from "../../core/target/sections.ts";
import { emptyTarget } from "../../core/target/target.ts";
import { digestValue } from "../../core/util/digest.ts";
import { parseOrThrow } from "../../core/validation/check.ts";
import { deployment } from "../support/documents.ts";

const device = (fields = {}) => ({
  name: "gw-1",
  phase: "active",
  properties: { site: "berlin" },
  facts: {},
  ...fields,
});

function target(documents, { on = device(), previous = emptyTarget, secrets = {}, rules = {} } = {}) {
  const catalog = documents.map((one) => ({
    revisionDigest: digestValue(one),
    deployment: parseOrThrow(Deployment, one),
  }));
  return computeTarget(on, { ...emptyCatalog, revisions: catalog, secrets, rules }, previous);
}

const only = (workload, options) => target([deployment("d", { a: { image: "app:1", ...workload } })], options);
const hashOf = (workload) => only(workload).placements[0].resolved.hash;

describe("the input hash", () => {
  // A change to one of these restarts containers in every fleet that upgrades.
  test.each([
    [{}, "88efdf3c85b52cdc04296c1f94d19605"],
    [
      {
        command: ["serve", "--port", "80"],
        entrypoint: ["/init"],
        user: "1000",
        workdir: "/srv",
        env: { B: "2", A: "${{ properties.site }}" },
        ports: ["8080:80", "53:53/udp"],
        volumes: ["data:/data:ro"],
        limits: { memory: "128m", cpus: 0.5 },
        restart: "on-failure:3",
        podmanArgs: ["--device", "/dev/ttyUSB0"],
      },
      "06df2b0aa3bcad1745a72e84df70a0ea",
    ],
  ])("is golden (%#)", (workload, hash) => {
    expect(hashOf(workload)).toBe(hash);
  });

  test.each([
    [{}, { restart: "unless-stopped", env: {}, ports: [], command: [], limits: {}, user: "", update: "pull-first" }],
    [{}, { labels: { a: "b" }, dependsOn: { db: "running" }, stopTimeout: "1m" }],
    [{ env: { A: "1", B: "true" } }, { env: { B: true, A: 1 } }],
    [{ env: { A: "berlin" } }, { env: { A: "${{properties.site}}" } }],
    [{}, { update: "hand-over", handOverTimeout: "5s", drain: "keep", stopOrder: 3, files: {}, networks: {} }],
    [{ networks: ["app"] }, { networks: { app: { aliases: [] } } }],
    [{ healthcheck: { command: "x" } }, { healthcheck: { command: ["sh", "-c", "x"], interval: "30s", retries: 3 } }],
    [{ ports: ["1:1", "2:2"] }, { ports: ["2:2/tcp", "1:1"] }],
    [{ limits: { memory: "1g" } }, { limits: { memory: "1024m" } }],
    [{ command: ["sh", "-c", "a b"] }, { command: "sh -c 'a b'" }],
  ])("is the same for %j and %j", (a, b) => {
    expect(hashOf(b)).toBe(hashOf(a));
  });

  test.each([
    [{ image: "app:2" }, "image"],
    [{ env: { A: "" } }, "env.A"],
    [{ command: ["x"] }, "command"],
    [{ entrypoint: [""] }, "entrypoint"],
    [{ user: "1" }, "user"],
    [{ workdir: "/" }, "workdir"],
    [{ ports: ["80"] }, "ports"],
    [{ volumes: ["v:/v"] }, "volumes"],
    [{ limits: { cpus: 1 } }, "limits.cpus"],
    [{ restart: "always" }, "restart"],
    [{ files: { "/a": "" } }, "files./a"],
    [{ networks: ["app"] }, "networks.app"],
    [{ healthcheck: { command: ["x"] } }, "healthcheck.command"],
    [{ podmanArgs: ["--init"] }, "podmanArgs"],
  ])("changes with %j, and diff names the field", (workload, field) => {
    expect(diff(only({}), only(workload))).toMatchObject([{ action: "replace", fields: [field] }]);
  });
});

describe("computeTarget", () => {
  const offer = (name, image, fields) => deployment(name, { a: { image } }, { all: true, ...fields });
  const images = ({ placements }) => placements.map(({ resolved }) => resolved.inputs.image);

  test("matches both ways", () => {
    const on = device({ declaration: { keys: [], accepts: "tier == stable" } });
    expect(images(target([offer("d", "x", { properties: { tier: "stable" } })], { on }))).toEqual(["x"]);
    expect(images(target([offer("d", "x", { properties: { tier: "beta" } })], { on }))).toEqual([]);
    expect(images(target([deployment("d", { a: { image: "x" } }, { devices: ["gw-2"] })]))).toEqual([]);
  });

  test("lets the highest priority win", () => {
    expect(images(target([offer("a", "x"), offer("b", "y", { priority: 1 }), offer("c", "z")]))).toEqual(["y"]);
  });

  test("takes identical workloads as one, whoever supplies it", () => {
    const previous = target([offer("a", "x"), offer("b", "x")]);
    expect([previous.blocks, diff(previous, target([offer("b", "x")], { previous }))]).toEqual([[], []]);
  });

  test.each([
    ["conflict", [offer("a", "x"), offer("b", "y")]],
    ["template", [offer("a", "${{ properties.none }}")]],
    [
      "limit",
      [
        offer("a", "y"),
        deployment("b", Object.fromEntries(Array.from({ length: 200 }, (_, i) => [`w${i}`, { image: "x" }]))),
      ],
    ],
  ])("keeps what runs through a %s", (cause, documents) => {
    const previous = target([offer("a", "x")]);
    const next = target(documents, { previous });
    expect(diff(previous, next)).toEqual([]);
    expect(next.blocks[0]).toMatchObject({ workload: "a", cause });
  });

  test("lays a device's own variables over the deployment's, and never reads a value as a template", () => {
    const properties = { site: "${{ device.name }}" };
    const on = device({ properties, declaration: { keys: [], env: { a: { LEVEL: "debug" } } } });
    const env = { LEVEL: "info", SITE: "${{ properties.site }}", NAME: "${{ device.name }}", TEXT: "$${{ x }}" };
    expect(only({ env }, { on }).placements[0].resolved.inputs.env).toEqual({
      LEVEL: "debug",
      SITE: "${{ device.name }}",
      NAME: "gw-1",
      TEXT: "${{ x }}",
    });
  });
});

describe("drain rules", () => {
  const rules = {
    b: { name: "b", drain: "keep" },
    a: { name: "a", labels: "app == db", stopOrder: 5 },
    aa: { name: "aa", drain: "wait-exit" },
    0: { name: "0", where: "site == paris", stopOrder: 9 },
  };

  test.each([
    [{ labels: { app: "db" } }, { labels: { app: "db" }, stopOrder: 5 }],
    [{ restart: "no" }, { drain: "wait-exit" }],
    [{}, { drain: "keep" }],
    [{ drain: "stop" }, {}],
  ])("the first that fits %j gives it %j, and restarts nothing", (workload, settings) => {
    const before = only(workload);
    const after = only(workload, { rules, previous: before });
    expect(after.placements[0].resolved).toMatchObject({ hash: hashOf(workload) });
    expect(after.placements[0].resolved.settings).toEqual(settings);
  });
});

test("a target's digest is that of its canonical form, by either way to it", () => {
  const plain = only({});
  const [{ resolved }] = plain.placements;
  const workloads = [["a", resolved.hash, resolved.settingsHash, undefined]];
  expect(targetDigest(plain)).toBe(digestValue({ workloads }));
  expect(targetDigest({ ...plain, drain: {} })).toBe(digestValue({ workloads, drain: {} }));
});
