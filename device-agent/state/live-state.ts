import { existsSync } from "node:fs";
import type { TargetMessage } from "../../core/protocol/messages.ts";
import { emptyLedger, type Ledger } from "../housekeeping/ledger.ts";
import type { Log } from "../log.ts";
import type { DrainStart, Journal } from "./journal.ts";
import { type Identity, readOrDrop, type StateDirectory } from "./state-directory.ts";
import type { StateFile } from "./state-file.ts";
import { Stored } from "./stored.ts";

/** The state directory of a running agent, which has all of it in memory. */
export type LiveState = {
  target: Stored<TargetMessage | null>;
  journal: Journal;
  drainStart: Stored<DrainStart>;
  ledger: Stored<Ledger>;
  /** Writes everything again if the files have been deleted. */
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
  const all: Pick<Stored<unknown>, "failure" | "rewrite">[] = [];
  async function open<T>(file: StateFile<T>, fallback: T): Promise<Stored<T>> {
    const stored = new Stored<T>(
      (await readOrDrop(file, log)) ?? fallback,
      (value) => file.write(value),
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
    target: await open(directory.target, null),
    journal: await open(directory.workloads, {}),
    drainStart: await open(directory.drainStart, null),
    ledger: await open(directory.ledger, emptyLedger),

    async heal() {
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
