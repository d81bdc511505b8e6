import * as z from "zod";
import type { StoredFailure } from "../status/failures.ts";

export const FailureView = z.object({
  at: z.string().describe("When the workload failed."),
  exitCode: z.number().nullable(),
  logs: z.string().describe("The container's last lines of output, with the workload's secrets masked."),
  checkOutput: z.string().nullable().describe("What the failed health check printed."),
});
export type FailureView = z.infer<typeof FailureView>;

export function failureView({ receivedAt, exitCode, logs, checkOutput }: StoredFailure): FailureView {
  return {
    at: new Date(receivedAt).toISOString(),
    exitCode: exitCode ?? null,
    logs: logs ?? "",
    checkOutput: checkOutput ?? null,
  };
}
