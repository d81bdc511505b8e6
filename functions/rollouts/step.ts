/** Takes one step of a rollout or an operation, and shows how it stands. Both work from its board. */
import type { Decision } from "../../core/rollout/decide.ts";
import type { OperationStatus } from "../../core/rollout/operation-stage.ts";
import { compareText } from "../../core/util/records.ts";
import { requestReports } from "../messaging/request-report.ts";
import type { Services } from "../services.ts";
import { readPropertyRows } from "../store/device-index.ts";
import type { Fleet } from "../store/fleet.ts";
import { keys, shards } from "../store/keys.ts";
import { Board, type Subject, smallBoardSize } from "./board.ts";

export type Stepper<View> = Subject & {
  isRunning: boolean;
  decide(statuses: readonly OperationStatus[]): Decision;
  view(statuses: readonly OperationStatus[]): View;
  commit(decision: Exclude<Decision, { type: "wait" }>, statuses: readonly OperationStatus[]): Promise<void>;
};

/** `waiting` means that it has admitted devices whose reports it is waiting for. */
export type StepResult = "waiting" | "idle" | "unfinished";

const maxWithEvidence = 10;
/** A board is updated at least once a minute. */
const staleAfterMinutes = 5;
/** A canary must still be a candidate at the moment that it is admitted. In a large wave, that does not matter. */
const maxVerified = 24;

/** A shard that takes longer than this to reconcile must not hold up the rollout on the others. */
const maxSeedDelayMs = 120_000;

/** Until `reconcile` has been through the devices, to read them here would only double its work. */
function isAwaitingSeeds({ now }: Services, fleet: Fleet, { seededBy }: Subject): boolean {
  if (seededBy === undefined || fleet.hasReconciled(seededBy)) return false;
  return now() - (fleet.oldestUnreconciledAt ?? 0) < maxSeedDelayMs;
}

const namesAt = (statuses: readonly OperationStatus[], stage: string): string[] =>
  statuses.flatMap((status) => (status.stage === stage ? status.device : [])).sort(compareText);

/** Adds what the board leaves out and failures are explained with. For a large board, only a decision is worth all properties. */
async function withDetails({ store }: Services, board: Board, isFinal: boolean): Promise<OperationStatus[]> {
  const known = board.statuses();
  const failed = namesAt(known, "failed");
  if (failed.length === 0) return known;
  const judged = [...failed, ...namesAt(known, "healthy")];
  await board.read(judged.length <= smallBoardSize ? judged : failed.slice(0, maxWithEvidence));
  const statuses = board.statuses();
  if (judged.length <= smallBoardSize) return statuses;
  const properties = new Map<string, OperationStatus["properties"] | undefined>();
  const reads = shards.map(async (shard) => {
    for (let after: string | undefined = ""; isFinal && after !== undefined; ) {
      const { rows, upTo } = await readPropertyRows(store, shard, after, true);
      for (const row of rows) properties.set(row.name, row.properties);
      after = upTo;
    }
  });
  await Promise.all(reads);
  // What the failed devices have in common can be told only from the properties of all, or else not at all.
  const isComplete = judged.every((name) => properties.get(name));
  return statuses.map((status) => {
    if (status.stage !== "failed" && status.stage !== "healthy") return status;
    return {
      ...status,
      properties: (isComplete && properties.get(status.device)) || (status.stage === "failed" ? {} : status.properties),
    };
  });
}

export async function takeStep<View>(
  services: Services,
  fleet: Fleet,
  stepper: Stepper<View>,
  hasTime: () => boolean,
): Promise<StepResult> {
  if (isAwaitingSeeds(services, fleet, stepper)) return "unfinished";
  const board = await Board.open(services, fleet, stepper, await services.store.table.get(keys.board(stepper.id)));
  await board.update(hasTime);
  let decision = stepper.decide(board.statuses());
  while (decision.type === "admit" && board.isCurrent && (await board.read(decision.devices.slice(0, maxVerified))))
    decision = stepper.decide(board.statuses());
  // Failures are evidence whatever else is unknown. To go on takes knowing every device.
  const mayAct = stepper.isRunning && (board.isCurrent || decision.type === "fail");
  const statuses = await withDetails(services, board, mayAct && decision.type !== "wait" && decision.type !== "admit");
  if (decision.type !== "wait" && decision.type !== "admit") decision = stepper.decide(statuses);
  await board.save(board.isScanned ? stepper.view(statuses) : undefined);
  if (stepper.isRunning) await requestReports(services, board.requests);
  if (mayAct && decision.type !== "wait" && (board.isCurrent || decision.type === "fail"))
    await stepper.commit(decision, statuses);
  if (!board.isCurrent) return "unfinished";
  return stepper.isRunning && (decision.type === "wait" ? !decision.stalled : decision.type === "admit")
    ? "waiting"
    : "idle";
}

/**
 * A small board is brought up to date for the request, without being saved. A large one is shown as of its last step.
 * `pick` returns the fields of a saved view that are about its devices, because the state itself may have changed since.
 */
export async function readView<View extends { reason: string }>(
  services: Services,
  fleet: Fleet,
  stepper: Stepper<View>,
  pick: (stored: View) => Partial<View>,
): Promise<View> {
  if (isAwaitingSeeds(services, fleet, stepper)) return stepper.view([]);
  const stored = await services.store.table.get(keys.board(stepper.id));
  if (stored?.body && stored.body.size > smallBoardSize) {
    const view = { ...stepper.view([]), ...(stored.body.view ? pick(stored.body.view as View) : {}) };
    const minutes = Math.floor((services.now() - stored.body.since) / 60_000);
    if (minutes < staleAfterMinutes) return view;
    const age = `its counts are ${minutes} minutes old, because the rollouts function has not updated them`;
    return { ...view, reason: view.reason ? `${view.reason}; ${age}` : age };
  }
  const board = await Board.open(services, fleet, stepper, stored);
  await board.update(() => false);
  if (!board.isScanned) return stepper.view([]);
  const statuses = await withDetails(services, board, false);
  if (stepper.isRunning) await requestReports(services, board.requests);
  return stepper.view(statuses);
}
