import type { PlanReply } from "../../core/api/schemas.ts";
import type { ChangeNote } from "../../core/catalog/change-note.ts";
import { warn } from "../output/print.ts";

/** Returns the fields to add to the commit. The control plane of release 0.1.0 would reject them. */
export function noteFields({ capabilities = [] }: PlanReply, { message, git }: ChangeNote): ChangeNote {
  const storesMessage = capabilities.includes("message");
  if (message !== undefined && !storesMessage) warn("the control plane is too old to store the message of -m");
  return { message: storesMessage ? message : undefined, git: capabilities.includes("git") ? git : undefined };
}
