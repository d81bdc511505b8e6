import type { Check } from "./simulation.ts";

/**
 * One edit to the product's source, made only in the simulation's bundle. `from` and `to` are expressions, so that one
 * bundle can hold every bug and choose between the two as it runs.
 */
export type Sabotage = { breaks: Check; what: string; file: string; from: string; to: string };

/** Bugs of the kinds that the checks rule out. The simulation must find every one, under the check that it `breaks`. */
export const sabotages = {
  order: {
    breaks: "order",
    what: "a create returns before podman is done",
    file: "device-agent/workloads/step-executor.ts",
    from: "engine.perform(this.name, operation)",
    to: "((done) => (creates ? void done.catch(() => {}) : done))(engine.perform(this.name, operation))",
  },
  waits: {
    breaks: "waits",
    what: "a wait goes on for a workload that someone else has deleted",
    file: "core/wait/progress.ts",
    from: 'row("superseded", superseded)',
    to: 'row(superseded.startsWith("deleted") ? "pending" : "superseded", superseded)',
  },
  restarts: {
    breaks: "restarts",
    what: "a change of an unrelated property replaces every container",
    file: "core/target/workloads/resolve.ts",
    from: "digestValue(inputs)",
    to: 'digestValue([inputs, (values["properties.note"] = lookUp("properties.note") ?? "")])',
  },
  stops: {
    breaks: "stops",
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
    what: "a drain goes on waiting for a job that has completed",
    file: "device-agent/workloads/planner/plan-drain.ts",
    from: 'checkpoint.phase !== "completed"',
    to: "true",
  },
  queued: {
    breaks: "order",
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
    what: "a target that could not be stored is acknowledged",
    file: "device-agent/spec-receiver.ts",
    from: "this.deps.storeSpec(spec)",
    to: "this.deps.storeSpec(spec).catch(() => {})",
  },
  unrecorded: {
    breaks: "restarts",
    what: "a restart goes ahead although its record could not be stored, and is repeated",
    file: "device-agent/workloads/checkpoint/checkpoint-store.ts",
    from: "this.deps.journal.ensureWritten()",
    to: "undefined",
  },
  unacknowledged: {
    breaks: "convergence",
    what: "a status that was lost is not sent again",
    file: "device-agent/cloud/status-reporter.ts",
    from: "!this.#synced || this.#unacknowledgedSince !== undefined",
    to: "!this.#synced",
  },
  will: {
    breaks: "presence",
    what: "the late last will of an earlier connection marks a device offline",
    file: "core/status/presence.ts",
    from: "nonce === (presence?.will ?? grant?.nonce)",
    to: "true",
  },
} satisfies Record<string, Sabotage>;

export type Bug = keyof typeof sabotages;
