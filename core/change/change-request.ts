import * as z from "zod";
import { documentSetProblems } from "../documents/document-set.ts";
import { Document } from "../documents/kinds.ts";
import { OperatorKey, OperatorProperties } from "../documents/properties.ts";
import { RegistryHost } from "../documents/workload/secrets.ts";
import { Name } from "../validation/scalars.ts";

const Documents = z.array(Document).superRefine((documents, context) => {
  for (const { index, message } of documentSetProblems(documents)) {
    context.addIssue({ code: "custom", message, path: [index] });
  }
});

/** Overrides the lock files of the workloads concerned. For a device that is deleted, it also skips the drain. */
const force = z.boolean().optional();
const forceAfterMs = z.int().min(0).optional();

/** What an operator asks for. */
export const ChangeRequest = z.discriminatedUnion("type", [
  z.strictObject({
    type: z.literal("apply"),
    documents: Documents,
    force,
    /** Stands for the folder that the documents are all of. */
    folder: z.string().max(64).optional(),
    prune: z.boolean().optional(),
    retry: z.boolean().optional(),
  }),
  z.strictObject({ type: z.literal("rollback"), deployment: Name, to: z.int().min(1).optional(), force }),
  z.strictObject({ type: z.literal("rollout"), deployment: Name, action: z.enum(["pause", "resume", "abort"]) }),
  z.strictObject({
    type: z.literal("delete"),
    deployments: z.array(Name),
    devices: z.array(Name),
    rules: z.array(Name).optional(),
    force,
    forceAfterMs,
    ignoreMissing: z.boolean().optional(),
  }),
  z.strictObject({ type: z.literal("set"), device: Name, properties: OperatorProperties, force }),
  z.strictObject({ type: z.literal("unset"), device: Name, keys: z.array(OperatorKey), force }),
  z.strictObject({
    type: z.literal("command"),
    device: Name,
    workload: Name,
    command: z.enum(["stop", "start", "restart", "pull"]),
  }),
  z.strictObject({ type: z.literal("set-secret"), name: Name, registry: RegistryHost.optional(), force }),
  z.strictObject({ type: z.literal("delete-secret"), name: Name }),
  z.strictObject({ type: z.literal("drain"), device: Name, forceAfterMs }),
  z.strictObject({ type: z.literal("undrain"), device: Name }),
]);
export type ChangeRequest = z.infer<typeof ChangeRequest>;

export function devicesNamedBy(proposal: ChangeRequest): string[] {
  if (proposal.type === "delete") return proposal.devices;
  if (proposal.type !== "apply") return "device" in proposal ? [proposal.device] : [];
  return proposal.documents.filter(({ kind }) => kind === "Device").map(({ name }) => name);
}
