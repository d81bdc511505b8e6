import { expect, test } from "vitest";
import { rolloutStatusEvaluator } from "../../core/rollout/device-stage.ts";
import { noUptime } from "../../core/rollout/uptime.ts";
import { catalogWith, now, recordWith } from "./records.ts";

const running = { state: "running" };
const rollout = {
  id: 2,
  policy: { soak: "10s" },
  state: "running",
  wave: 0,
  admitted: ["gw"],
  excused: [],
  replaces: [],
};

const statusIn = (own, fields, tag = 2) =>
  rolloutStatusEvaluator({
    catalog: catalogWith(tag, { rollouts: { d: own } }),
    key: "d",
    rollout: own,
    uptime: noUptime,
    now,
  })(recordWith(fields));

test.each([
  ["has run for the soak time", { row: running }, "healthy"],
  ["was last seen before that", { row: { ...running, readyMs: 9999 } }, "soaking"],
  ["has succeeded", { row: { state: "succeeded" } }, "healthy"],
  ["has yet to pass its health check", { row: { ...running, health: "starting" } }, "updating"],
  ["is pulling", { row: { state: "pulling" } }, "updating"],
  ["runs with old inputs", { row: { ...running, hash: "old" } }, "updating"],
  ["is reported under an earlier revision", { row: running, behind: true }, "updating"],
  ["has failed twice in a row", { row: { state: "retrying", failures: 2 } }, "updating"],
  ["has failed three times in a row", { row: { state: "retrying", failures: 3 } }, "failed"],
  ["runs after two restarts", { row: { ...running, restarts: 2 } }, "healthy"],
  ["runs after three restarts", { row: { ...running, restarts: 3 } }, "failed"],
  ["was restarted as unhealthy", { row: { ...running, restarts: 1, exitReason: "HealthCheckFailed" } }, "failed"],
  ["is unhealthy", { row: { ...running, health: "unhealthy" } }, "failed"],
  ["is too new for its agent", { row: { state: "waiting", lacks: ["x"] } }, "failed"],
  ["failed before the device went offline", { row: { state: "failed" }, online: false }, "failed"],
  ["cannot be sent to the device", { error: { reason: "SecretUnreadable", message: "no" } }, "failed"],
  ["passed its soak before the device went offline", { row: running, online: false }, "healthy"],
  ["was soaking when the device went offline", { row: { ...running, readyMs: 0 }, online: false }, "unreachable"],
  ["is stopped", { row: { state: "stopped" } }, "silent"],
  ["is on a draining device", { row: running, later: { edit: { type: "drain" } } }, "silent"],
])("an admitted device whose workload %s", (_, fields, stage) => {
  expect(statusIn(rollout, fields)).toMatchObject([{ stage }]);
});

test("an excused device counts as neither healthy nor failed", () => {
  expect(statusIn({ ...rollout, excused: ["gw"] }, { row: { state: "failed" } })).toMatchObject([{ stage: "silent" }]);
});

test.each([
  ["is online", { row: running }, 3, [{ stage: "waiting", failure: undefined }]],
  ["fails already", { row: { state: "failed", reason: "no" } }, 3, [{ stage: "waiting", failure: "a: no" }]],
  ["is offline", { row: running, online: false }, 3, [{ stage: "away" }]],
  ["would not change", { row: running }, 2, []],
])("a device that has not been admitted and %s", (_, fields, tag, expected) => {
  expect(statusIn({ ...rollout, admitted: [] }, fields, tag)).toMatchObject(expected);
});
