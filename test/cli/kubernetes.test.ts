import { expect, test } from "vitest";
import { stringify } from "yaml";
import { compileConstraint } from "../../core/constraint/compile.ts";
import { parseKube } from "../../core/documents/workload/kube.ts";
import { read } from "./files.ts";

const pod = (labels, restartPolicy = "Never") =>
  stringify({
    apiVersion: "v1",
    kind: "Pod",
    metadata: { name: "job", labels },
    spec: { restartPolicy, containers: [{ name: "c", image: "busybox" }] },
  });
const rule = (spec) =>
  stringify({ apiVersion: "cluster.x-k8s.io/v1beta2", kind: "MachineDrainRule", metadata: { name: "r" }, spec });

test.each([
  ["wait-completed", "wait-exit"],
  ["skip", "keep"],
  [undefined, undefined],
])("a pod with the drain label %s has drain: %s", async (label, drain) => {
  const { documents } = await read(pod({ "cluster.x-k8s.io/drain": label }), { all: true });
  expect(documents[0].workloads.job.drain).toBe(drain);
});

test("a pod takes its ConfigMaps along, and what podman lacks is named", async () => {
  const others = ["ConfigMap", "Service"].map((kind) => stringify({ apiVersion: "v1", kind, metadata: { name: "m" } }));
  const { documents, warnings } = await read([pod({}), ...others].join("---\n"), { all: true });
  expect(documents[0].workloads.job.kube.match(/^kind: .*/gm)).toEqual(["kind: ConfigMap", "kind: Pod"]);
  expect(warnings).toEqual([expect.stringContaining("podman does not support the kind Service")]);
});

test("a MachineDrainRule's entries are alternatives, and the parts of one all hold", async () => {
  const matchExpressions = [
    { key: "tier", operator: "NotIn", values: ["web", "api"] },
    { key: "example.com/owner", operator: "Exists" },
  ];
  const [converted] = (
    await read(
      rule({
        drain: { behavior: "Drain", order: 100 },
        machines: [{ selector: { matchLabels: { site: "berlin" } } }],
        pods: [{ selector: { matchLabels: { app: "db" } } }, { selector: { matchExpressions } }],
      }),
    )
  ).documents;
  expect(converted).toMatchObject({ kind: "DrainRule", where: 'site == "berlin"', drain: "stop", stopOrder: 100 });
  const owned = { "example.com/owner": "us" };
  const labelSets = [{ app: "db" }, owned, { ...owned, tier: "web" }, {}];
  expect(labelSets.map((labels) => compileConstraint(converted.labels)(labels))).toEqual([true, true, false, false]);
});

test.each(["no", "1.10", "010", "50000"])("a variable or argument of %s stays as it is written", async (value) => {
  const text = pod({}).replace("image: busybox", `$&\n      args: [${value}]\n      env: [{name: A, value: ${value}}]`);
  const [{ workloads }] = (await read(text, { all: true })).documents;
  const [container] = parseKube(Object.values(workloads)[0].kube)[0].spec.containers;
  expect([container.args, container.env]).toEqual([[value], [{ name: "A", value }]]);
});

const withSpec = (text) => pod({}).replace("spec:\n", `spec:\n  ${text}\n`);

test.each([
  [{}, 'site == "lab" && drover.arch == "arm64"'],
  [{ where: "a == 1 || b == 2" }, '(a == 1 || b == 2) && site == "lab" && drover.arch == "arm64"'],
  [{ device: ["x", "y"] }, 'drover.name in "x,y" && site == "lab" && drover.arch == "arm64"'],
])("a nodeSelector narrows the devices %j", async (options, where) => {
  const text = withSpec("nodeSelector: {site: lab, kubernetes.io/arch: arm64, kubernetes.io/os: linux}");
  expect((await read(text, options)).documents[0].where).toBe(where);
});

test("a field that podman ignores gets a warning", async () => {
  const { warnings } = await read(withSpec("tolerations: [{key: a}]"), { all: true });
  expect(warnings).toEqual([expect.stringContaining("spec.tolerations: is ignored")]);
});
