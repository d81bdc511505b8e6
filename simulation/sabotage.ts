import type { Check, ScenarioName } from "./simulation.ts";

/**
 * One edit to the product's source, made only in the simulation's bundle. `from` and `to` are expressions, so that one
 * bundle can hold every bug and choose between the two as it runs.
 */
export type Sabotage = { breaks: Check; scenario: ScenarioName; what: string; file: string; from: string; to: string };

/** Bugs of the kinds that the checks rule out. The simulation must find every one, under the check that it `breaks`. */
export const sabotages = {
  order: {
    breaks: "order",
    scenario: "workloads",
    what: "a create returns before podman is done",
    file: "device-agent/workloads/step-executor.ts",
    from: "engine.perform(this.name, operation)",
    to: "((done) => (creates ? void done.catch(() => {}) : done))(engine.perform(this.name, operation))",
  },
  waits: {
    breaks: "waits",
    scenario: "workloads",
    what: "a wait goes on for a workload that someone else has deleted",
    file: "core/wait/progress.ts",
    from: 'row("superseded", superseded)',
    to: 'row(superseded.startsWith("deleted") ? "pending" : "superseded", superseded)',
  },
  restarts: {
    breaks: "restarts",
    scenario: "workloads",
    what: "a change of an unrelated property replaces every container",
    file: "core/target/workloads/resolve.ts",
    from: "digestValue(inputs)",
    to: 'digestValue([inputs, (values["properties.note"] = lookUp("properties.note") ?? "")])',
  },
  stops: {
    breaks: "stops",
    scenario: "workloads",
    what: "any new target starts what a person has stopped",
    file: "device-agent/workloads/worker.ts",
    from: "sameValue(desired, this.#desired)",
    to: `this.#store.checkpoint?.phase === "stopped"
      ? void this.#store.dispatch({
          type: "OperationStarted",
          operation: "start",
          intent: { ...this.#store.checkpoint, phase: "pendingStart" },
        })
      : sameValue(desired, this.#desired)`,
  },
  drains: {
    breaks: "drains",
    scenario: "workloads",
    what: "a drain goes on waiting for a job that has completed",
    file: "device-agent/workloads/planner/plan-drain.ts",
    from: 'checkpoint.phase !== "completed"',
    to: "true",
  },
  queued: {
    breaks: "order",
    scenario: "workloads",
    what: "an operation that has waited for its turn is not checked against the target again",
    file: "device-agent/workloads/worker.ts",
    from: "this.#executor.claimSlot(next?.step)",
    to: `await (async () => {
      while (!this.#executor.claimSlot(next?.step)) await new Promise((turn) => setTimeout(turn, 20));
      return true;
    })()`,
  },
  unstored: {
    breaks: "storage",
    scenario: "workloads",
    what: "a target that could not be stored is acknowledged",
    file: "device-agent/spec-receiver.ts",
    from: "this.deps.storeSpec(spec)",
    to: "this.deps.storeSpec(spec).catch(() => {})",
  },
  unrecorded: {
    breaks: "restarts",
    scenario: "workloads",
    what: "a restart goes ahead although its record could not be stored, and is repeated",
    file: "device-agent/workloads/checkpoint/checkpoint-store.ts",
    from: "this.deps.journal.ensureWritten()",
    to: "undefined",
  },
  unacknowledged: {
    breaks: "convergence",
    scenario: "workloads",
    what: "a status that was lost is not sent again",
    file: "device-agent/cloud/status-reporter.ts",
    from: "!this.#synced || this.#unacknowledgedSince !== undefined",
    to: "!this.#synced",
  },
  will: {
    breaks: "presence",
    scenario: "workloads",
    what: "the late last will of an earlier connection marks a device offline",
    file: "core/status/presence.ts",
    from: "nonce === (presence?.will ?? grant?.nonce)",
    to: "true",
  },
  silence: {
    breaks: "canary",
    scenario: "releases",
    what: "a soak ends when its time has passed, without a report",
    file: "core/rollout/device-stage.ts",
    from: "proofDueAt(status.report, request) !== undefined",
    to: "Date.now() < (proofDueAt(status.report, request) ?? 0)",
  },
  replaced: {
    breaks: "canary",
    scenario: "releases",
    what: "a canary that goes offline is replaced by the next device",
    file: "core/rollout/decide.ts",
    from: 'at("updating", "soaking", "unreachable")',
    to: 'at("updating", "soaking")',
  },
  ungated: {
    breaks: "canary",
    scenario: "releases",
    what: "a device that no wave has admitted gets the release",
    file: "core/catalog/rollout-state.ts",
    from: "admittedDevices(rollout).has(device)",
    to: 'admittedDevices(rollout).has(device) || device === "gw-2"',
  },
  lost: {
    breaks: "rolloutsEnd",
    scenario: "releases",
    what: "a canary that stays offline never counts as failed",
    file: "core/rollout/timeouts.ts",
    from: "hasLasted(lostAfterMs, record.status.presence?.since ?? 0)",
    to: "false",
  },
  outage: {
    breaks: "goodReleases",
    scenario: "releases",
    what: "an outage of the control plane counts toward lostAfter",
    file: "core/rollout/device-stage.ts",
    from: '{ record, rollout, uptime, proof: reported.request, isFinished: reported.stage === "healthy" }',
    to: `{
      ...{ record, rollout, proof: reported.request, isFinished: reported.stage === "healthy" },
      uptime: { upTo: now, outages: [] },
    }`,
  },
  rotation: {
    breaks: "rollbacks",
    scenario: "releases",
    what: "rolling back a release also undoes a rotation",
    file: "core/change/prepare-rollback.ts",
    from: "{ ...pending.catalog, rollouts, secrets, rejected }",
    to: '{ ...pending.catalog, rollouts, rejected, secrets: { key: rollouts["app/secret/key"]?.rollbackTarget.secret?.entry ?? secrets.key } }',
  },
  unreverted: {
    breaks: "reverts",
    scenario: "releases",
    what: "a gateway keeps an update that was never confirmed",
    file: "device-agent/updates/controller.ts",
    from: "spentMs >= withinMs",
    to: "(withinMs < spentMs && this.#save({ ...record, timer: undefined }), false)",
  },
  impatient: {
    breaks: "restarts",
    scenario: "releases",
    what: "a gateway reverts an update before confirmWithin has passed",
    file: "device-agent/updates/controller.ts",
    from: "this.#runTimer(record, isPaused)",
    to: "8 * this.#runTimer(record, isPaused)",
  },
  wanted: {
    breaks: "views",
    scenario: "releases",
    what: "the wanted image is shown as the running one",
    file: "core/views/workload-view.ts",
    from: "runningImage(record, last)",
    to: "runningImage(record, last) && placement?.resolved.inputs.image",
  },
  unplanned: {
    breaks: "effects",
    scenario: "workloads",
    what: "the plan of a drain lists no containers",
    file: "core/plan/drain-effects.ts",
    from: "!record.target.drain && !after.drain",
    to: "true",
  },
  stale: {
    breaks: "staleness",
    scenario: "workloads",
    what: "the rows of an offline device do not say that they are old",
    file: "core/views/workload-view.ts",
    from: "offlineSince(record)",
    to: "null",
  },
} satisfies Record<string, Sabotage>;

export type Bug = keyof typeof sabotages;
