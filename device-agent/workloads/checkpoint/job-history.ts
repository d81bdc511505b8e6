/**
 * Keeps a rollback from running a job again, such as an old migration on newer data.
 *
 * The history lists the input hashes with which a workload has succeeded. If a rollback restores one of them, the job
 * counts as succeeded without a container. That holds until its inputs change again or an operator starts it, even if a
 * later spec no longer marks it as a rollback.
 */
import * as z from "zod";
import type { WorkloadCheckpoint } from "./checkpoint.ts";

export const JobHistory = z.object({
  /** The latest success comes last. */
  succeeded: z.array(z.string()),
  /** The desired hash, if a rollback restored it after it had succeeded. */
  restored: z.string().optional(),
});
export type JobHistory = z.infer<typeof JobHistory>;

const maxHashes = 20;

export function withSuccess(
  history: JobHistory | undefined,
  checkpoint: WorkloadCheckpoint | undefined,
): JobHistory | undefined {
  const hasCompleted = checkpoint?.phase === "completed" || checkpoint?.phase === "completedAndRemoved";
  if (!hasCompleted || checkpoint.exit !== 0) return history;
  const others = history?.succeeded.filter((hash) => hash !== checkpoint.hash) ?? [];
  return { ...history, succeeded: [...others, checkpoint.hash].slice(-maxHashes) };
}

export function withDesired(
  history: JobHistory | undefined,
  hash: string,
  isRollback: boolean,
): JobHistory | undefined {
  if (!history) return undefined;
  const isRestored = history.restored === hash || (isRollback && history.succeeded.includes(hash));
  return { ...history, restored: isRestored ? hash : undefined };
}

/** An operator's start asks for a new run, so the earlier success no longer counts. */
export function withoutSuccess(history: JobHistory | undefined, hash: string): JobHistory | undefined {
  return history && { succeeded: history.succeeded.filter((other) => other !== hash) };
}
