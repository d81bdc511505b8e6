import type { Check } from "./simulation.ts";

/** One edit to the product's source, made only in the simulation's bundle. */
export type Sabotage = { breaks: Check; what: string; file: string; from: string; to: string };

/** Bugs of the kinds that the checks rule out. The simulation must find every one, under the check that it `breaks`. */
export const sabotages = {
  order: {
    breaks: "order",
    what: "a create returns before podman is done",
    file: "device-agent/workloads/step-executor.ts",
    from: "const id = await engine.perform(this.name, operation);",
    to: "const done = engine.perform(this.name, operation); const id = creates ? void done.catch(() => {}) : await done;",
  },
  waits: {
    breaks: "waits",
    what: "a wait goes on for a workload that someone else has deleted",
    file: "core/wait/progress.ts",
    from: 'if (superseded) return row("superseded", superseded);',
    to: 'if (superseded) return row(superseded.startsWith("deleted") ? "pending" : "superseded", superseded);',
  },
  restarts: {
    breaks: "restarts",
    what: "a change of an unrelated property replaces every container",
    file: "core/target/workloads/resolve.ts",
    from: "hash: digestValue(inputs),",
    to: 'hash: digestValue([inputs, (values["properties.note"] = lookUp("properties.note") ?? "")]),',
  },
  stops: {
    breaks: "stops",
    what: "any new target starts what a person has stopped",
    file: "device-agent/workloads/worker.ts",
    from: "if (sameValue(desired, this.#desired)) return;",
    to: `const { checkpoint } = this.#store;
      if (checkpoint?.phase === "stopped")
        this.#store.dispatch({ type: "OperationStarted", operation: "start", intent: { ...checkpoint, phase: "pendingStart" } });
      else if (sameValue(desired, this.#desired)) return;`,
  },
  drains: {
    breaks: "drains",
    what: "a drain goes on waiting for a job that has completed",
    file: "device-agent/workloads/planner/plan-drain.ts",
    from: '=== "wait-exit" || checkpoint.exit === 0) return undefined;',
    to: '=== "wait-exit" || checkpoint.exit === 0) return "waiting";',
  },
  queued: {
    breaks: "order",
    what: "an operation that has waited for its turn is not checked against the target again",
    file: "device-agent/workloads/worker.ts",
    from: "const hasSlot = this.#executor.claimSlot(next?.step);",
    to: `const hasSlot = true;
      while (!this.#executor.claimSlot(next?.step)) await new Promise((turn) => setTimeout(turn, 20));`,
  },
  unstored: {
    breaks: "storage",
    what: "a target that could not be stored is acknowledged",
    file: "device-agent/spec-receiver.ts",
    from: "await this.deps.storeSpec(spec);",
    to: "await this.deps.storeSpec(spec).catch(() => {});",
  },
  unrecorded: {
    breaks: "restarts",
    what: "a restart goes ahead although its record could not be stored, and is repeated",
    file: "device-agent/workloads/checkpoint/checkpoint-store.ts",
    from: "await this.deps.journal.ensureWritten();",
    to: "",
  },
  unacknowledged: {
    breaks: "convergence",
    what: "a status that was lost is not sent again",
    file: "device-agent/cloud/status-reporter.ts",
    from: "return !this.#synced || this.#unacknowledgedSince !== undefined;",
    to: "return !this.#synced;",
  },
  will: {
    breaks: "presence",
    what: "the late last will of an earlier connection marks a device offline",
    file: "core/status/presence.ts",
    from: "const isLatest = nonce === (presence?.will ?? grant?.nonce);",
    to: "const isLatest = true;",
  },
} satisfies Record<string, Sabotage>;
