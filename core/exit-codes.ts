import { Refusal, Unreachable } from "./errors.ts";

export const exitCodes = { done: 0, failed: 1, refused: 2, superseded: 3, unfinished: 4, unreachable: 5 } as const;

export function exitCodeOf(error: unknown): number {
  if (error instanceof Refusal) return exitCodes.refused;
  return error instanceof Unreachable ? exitCodes.unreachable : exitCodes.failed;
}
