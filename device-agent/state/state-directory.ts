import { join } from "node:path";
import * as z from "zod";
import { EnrollReply } from "../../core/protocol/enrolment.ts";
import { TargetMessage } from "../../core/protocol/messages.ts";
import type { Log } from "../log.ts";
import { Entries } from "./journal.ts";
import { DamagedState, StateFile } from "./state-file.ts";

const Key = z.object({ privateKey: z.string(), csr: z.string() });
export type Key = z.infer<typeof Key>;

const Identity = EnrollReply.extend({ name: z.string(), privateKey: z.string() });
export type Identity = z.infer<typeof Identity>;

export type StateDirectory = {
  /** There from the first try at enrolment to its success, so that every try asks with the same key. */
  pendingKey: StateFile<Key>;
  identity: StateFile<Identity>;
  target: StateFile<TargetMessage>;
  workloads: StateFile<Entries>;
};

export function stateDirectory(path: string): StateDirectory {
  return {
    pendingKey: new StateFile(join(path, "pending-key.json"), Key),
    identity: new StateFile(join(path, "identity.json"), Identity),
    target: new StateFile(join(path, "target.json"), TargetMessage),
    workloads: new StateFile(join(path, "workloads.json"), Entries),
  };
}

/** For what can be had again, from the control plane or from podman. */
export function readOrDrop<T>(file: StateFile<T>, log: Log): Promise<T | undefined> {
  return file.read().catch((error) => {
    if (!(error instanceof DamagedState)) throw error;
    log(`${error.message}; going on without it`);
    return undefined;
  });
}
