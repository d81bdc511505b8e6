import * as z from "zod";
import { limits } from "../util/limits.ts";

export const GitCommit = z.object({
  commit: z.string().regex(/^[0-9a-f]{40,64}$/, "must be a full commit hash"),
  dirty: z.boolean().describe("The working tree had uncommitted edits, or an applied file was not in git."),
});
export type GitCommit = z.infer<typeof GitCommit>;

/** What the operator says about a change. The control plane stores it as it is given, and cannot verify it. */
export const ChangeNote = z.object({
  message: z.string().min(1).max(limits.messageLength).optional().describe("The reason for the change."),
  git: GitCommit.optional().describe("The git commit of the applied files."),
});
export type ChangeNote = z.infer<typeof ChangeNote>;
