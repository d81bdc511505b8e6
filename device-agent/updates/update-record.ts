import * as z from "zod";
import type { SecretUse } from "../../core/documents/workload/secrets.ts";
import { type UpdateSpec, WireWorkload } from "../../core/protocol/spec.ts";
import { ContainerInputs, listSecretUses } from "../../core/protocol/workload-spec.ts";
import { sortedUnique } from "../../core/util/records.ts";

/** What the agent stores about one update that it may have to revert. */
const UpdateRecord = z.object({
  deployment: z.string(),
  id: z.number(),
  /** Set once the device has reverted. A confirmed update has no record. */
  revertReason: z.string().optional(),
  /** Set once one of the update's containers has had to be restarted. A later container does not clear it. */
  hasCrashed: z.boolean().optional(),
  /** Every workload that the deployment has had, in the previous revision or since. */
  workloads: z.array(z.string()),
  /** The previous revision's workloads, with the values of their secrets by version. */
  previous: z.array(WireWorkload),
  secrets: z.record(z.string(), z.string()),
  /** Absent until the first container is replaced. `spentMs` had passed at that uptime of that boot. */
  timer: z.object({ spentMs: z.number(), boot: z.string(), uptimeMs: z.number() }).optional(),
});
export type UpdateRecord = z.infer<typeof UpdateRecord>;

export const UpdateRecords = z.array(UpdateRecord);
export type UpdateRecords = z.infer<typeof UpdateRecords>;

type Identified = Pick<UpdateSpec, "deployment" | "id">;

export function isSameUpdate(a: Identified, b: Identified): boolean {
  return a.deployment === b.deployment && a.id === b.id;
}

export function belongsTo({ deployment, replaces }: UpdateSpec, workload: WireWorkload): boolean {
  return [deployment, ...replaces].includes(workload.deployment ?? "");
}

/** The parts of a spec that an update concerns. */
export type Revision = { workloads: WireWorkload[]; secrets: Record<string, string> };

export function listWireSecrets({ inputs }: WireWorkload): SecretUse[] {
  const parsed = ContainerInputs.safeParse(inputs).data;
  return parsed ? listSecretUses(parsed) : [];
}

/** `good` is what the device would run if it reverted now, so an unconfirmed update never becomes the previous revision. */
export function newRecord(update: UpdateSpec, good: Revision, ...later: readonly WireWorkload[][]): UpdateRecord {
  const own = [...good.workloads, ...later.flat()].filter((workload) => belongsTo(update, workload));
  const workloads = sortedUnique(own.map(({ name }) => name));
  const previous = good.workloads.filter(({ name }) => workloads.includes(name));
  const versions = new Set(previous.flatMap(listWireSecrets).map(({ version }) => version));
  const secrets = Object.fromEntries(Object.entries(good.secrets).filter(([version]) => versions.has(version)));
  return { deployment: update.deployment, id: update.id, workloads, previous, secrets };
}
