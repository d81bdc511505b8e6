import { expect, test } from "vitest";
import * as z from "zod";
import { parseItem, serializeItem } from "../../functions/store/item-kind.ts";
import { itemKinds } from "../../functions/store/items.ts";

const raw = (body, format = 1) => ({ key: { pk: "p", sk: "s" }, etag: "e", format, text: JSON.stringify(body) });

const enrolment = { certificateId: "c", key: "k", at: 1 };
const entry = { version: "v", at: 1, by: "me" };
const rollout = {
  id: 1,
  policy: {},
  state: "running",
  wave: 0,
  admitted: [],
  reached: 0,
  failed: [],
  excused: [],
  replaces: [],
};

test.each([
  [
    "device",
    { name: "gw", life: "retiring", properties: { life: "gone" }, facts: {}, enrolment, change: 1 },
    { phase: "deleting", properties: { life: "gone" }, enrollment: enrolment },
  ],
  [
    "target",
    {
      change: 1,
      revision: 1,
      digest: "d",
      blocks: [],
      moves: [],
      placements: [{ name: "a", source: "s", hash: "h", order: { stopped: true }, ruling: { drain: "keep" } }],
    },
    {
      workloadChanges: [],
      placements: [{ revisionDigest: "s", override: { stopped: true }, drainOverride: { drain: "keep" } }],
    },
  ],
  [
    "status",
    { holder: { machine: "m", heardAt: 1, twins: [{ machine: "n", refusedAt: 2 }] } },
    { machineBinding: { lastSeenAt: 1, clones: [{ machine: "n" }] } },
  ],
  [
    "change",
    {
      number: 1,
      id: "i",
      at: 1,
      by: "",
      index: "x",
      deployments: [],
      scope: [],
      devices: [{ name: "gw", type: "enroll", enrolment, properties: {}, facts: {} }],
    },
    { devices: [{ enrollment: enrolment }] },
  ],
  [
    "catalog",
    {
      deployments: [],
      secrets: {},
      rules: {},
      rejected: {},
      owners: {},
      rollouts: { back: { ...rollout, back: { source: null, secret: { name: "s", entry } } } },
    },
    { rollouts: { back: { rollbackTarget: { revisionDigest: null } } } },
  ],
  ["recomputeRequest", { above: 7 }, { divergedRevision: 7 }],
])("a %s item of release 0.1.0 is read, and is written back as it was", (name, stored, expected) => {
  const { body } = parseItem(itemKinds[name], raw(stored));
  expect(body).toMatchObject(expected);
  expect(serializeItem(itemKinds[name], body)).toEqual(stored);
});

test("a report that release 0.1.0 stored gets its reason codes", () => {
  const workloads = [{ name: "a", hash: "h", state: "running", exit: "failed its health check", since: 1 }];
  const report = { epoch: 1, seq: 1, revision: 1, digest: "d", at: 5, workloads, problems: ["the disk is full"] };
  expect(parseItem(itemKinds.status, raw({ report })).body.report).toMatchObject({
    workloads: [{ exitReason: "HealthCheckFailed" }],
    conditions: [{ reason: "Unknown", message: "the disk is full", since: 5 }],
  });
});

test("an item is taken through the migrations after its format, and a newer format is refused", () => {
  const kind = { schema: z.string(), migrations: [(text) => `${text} 1>2`, (text) => `${text} 2>3`], fallback: "" };
  expect([1, 2, 3].map((format) => parseItem(kind, raw("x", format)).body)).toEqual(["x 1>2 2>3", "x 2>3", "x"]);
  expect(() => parseItem(kind, raw("x", 4))).toThrow("needs a newer release");
});
