import { existsSync } from "node:fs";
import { join } from "node:path";
import type { TargetMessage } from "../../core/protocol/messages.ts";
import type { Log } from "../host/log.ts";
import { emptyLedger, type Ledger } from "../podman/gc/ledger.ts";
import type { DrainStart, Journal } from "./journal.ts";
import { Reserve, reservePieces } from "./reserve.ts";
import { type Identity, readOrDrop, type StateDirectory } from "./state-directory.ts";
import type { FullDiskWrite, StateFile } from "./state-file.ts";
import { Stored } from "./stored.ts";

/** The state directory of a running agent, which has all of it in memory. */
export type LiveState = {
  target: Stored<TargetMessage | null>;
  journal: Journal;
  drainStart: Stored<DrainStart>;
  ledger: Stored<Ledger>;
  reserve: Reserve;
  /** Writes everything again if the files have been deleted, and refills the reserve. */
  heal(): Promise<void>;
  problems(): string[];
};

const healedNoticeMs = 3_600_000;

export async function openState(
  directory: StateDirectory,
  identity: Identity,
  log: Log,
  onProblem: () => void,
): Promise<LiveState> {
  const reserve = new Reserve(join(directory.path, "reserve"));
  void reserve.refill();
  const all: Pick<Stored<unknown>, "failure" | "rewrite">[] = [];
  async function open<T>(file: StateFile<T>, fallback: T, whenFull?: FullDiskWrite): Promise<Stored<T>> {
    const stored = new Stored<T>(
      (await readOrDrop(file, log)) ?? fallback,
      (value) => file.write(value, whenFull),
      () => {
        log(stored.failure ? `cannot write ${file.path}: ${stored.failure}` : `${file.path} is written again`);
        onProblem();
      },
    );
    all.push(stored);
    return stored;
  }
  await open(directory.identity, identity);
  let healedAt = Number.NEGATIVE_INFINITY;

  return {
    target: await open(directory.target, null, (path, text) => reserve.write(path, text, 0)),
    // Part of the reserve is for targets alone, because the journal is written far more often.
    journal: await open(directory.workloads, {}, (path, text) => reserve.write(path, text, reservePieces / 4)),
    drainStart: await open(directory.drainStart, null),
    ledger: await open(directory.ledger, emptyLedger),
    reserve,

    async heal() {
      void reserve.refill();
      if (existsSync(directory.identity.path)) return;
      log(`${directory.path} was deleted; writing it again`);
      healedAt = performance.now();
      await Promise.all(all.map((stored) => stored.rewrite()));
    },

    problems() {
      const failure = all.find((stored) => stored.failure)?.failure;
      return [
        ...(failure ? [`its state cannot be written: ${failure}`] : []),
        ...(performance.now() - healedAt < healedNoticeMs
          ? ["its state directory was deleted, and has been written again"]
          : []),
      ];
    },
  };
}
