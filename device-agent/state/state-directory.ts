import { join, resolve } from "node:path";
import * as z from "zod";
import { EnrollReply } from "../../core/protocol/enrollment.ts";
import { TargetMessage } from "../../core/protocol/messages.ts";
import { WorkloadReport } from "../../core/protocol/status.ts";
import { nameSources } from "../host/hardware.ts";
import type { Log } from "../host/log.ts";
import { Ledger } from "../podman/gc/ledger.ts";
import { DrainStart, Entries } from "./journal.ts";
import { DamagedStateError, StateFile } from "./state-file.ts";

const KeyAndCsr = z.object({ privateKey: z.string(), csr: z.string() });
export type KeyAndCsr = z.infer<typeof KeyAndCsr>;

const Identity = EnrollReply.extend({ name: z.string(), privateKey: z.string() });
export type Identity = z.infer<typeof Identity>;

const PendingEnrollment = z.object({
  token: z.string(),
  name: z.union([z.string(), z.object({ from: z.enum(nameSources) })]),
});
export type PendingEnrollment = z.infer<typeof PendingEnrollment>;

const LastStatus = z.object({
  link: z.string(),
  revision: z.number(),
  problems: z.array(z.string()),
  workloads: z.array(WorkloadReport),
});
export type LastStatus = z.infer<typeof LastStatus>;

export type StateDirectory = {
  path: string;
  /** Left by `install`, for an agent that enrols when it first can. */
  pendingEnrollment: StateFile<PendingEnrollment>;
  /** There from the first try at enrolment to its success, so that every try on one machine asks with the same key. */
  pendingKey: StateFile<KeyAndCsr & { machine: string }>;
  identity: StateFile<Identity>;
  target: StateFile<TargetMessage | null>;
  workloads: StateFile<Entries>;
  drainStart: StateFile<DrainStart>;
  ledger: StateFile<Ledger>;
  /** For `drover-agent status` only. */
  status: StateFile<LastStatus>;
};

export function stateDirectory(given: string): StateDirectory {
  const path = resolve(given);
  const file = <T>(name: string, schema: z.ZodType<T>): StateFile<T> =>
    new StateFile(join(path, `${name}.json`), schema);
  return {
    path,
    pendingEnrollment: file("application", PendingEnrollment),
    pendingKey: file("pending-key", KeyAndCsr.extend({ machine: z.string() })),
    identity: file("identity", Identity),
    target: file("target", TargetMessage.nullable()),
    workloads: file("workloads", Entries),
    drainStart: file("drain", DrainStart),
    ledger: file("ledger", Ledger),
    status: file("status", LastStatus),
  };
}

/** For what can be had again, from the control plane or from podman, or done without. */
export function readOrDrop<T>(file: StateFile<T>, log: Log): Promise<T | undefined> {
  return file.read().catch((error) => {
    if (!(error instanceof DamagedStateError)) throw error;
    log(`${error.message}; going on without it`);
    return undefined;
  });
}
