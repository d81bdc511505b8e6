import * as z from "zod";
import { WorkloadSettings } from "../../core/protocol/workload-spec.ts";
import { WorkloadCheckpoint } from "../workloads/checkpoint/checkpoint.ts";
import type { Stored } from "./stored.ts";

/** What is remembered of every workload. `action` is the id of the last one carried out, `boot` that of the last look. */
export const Entries = z.record(
  z.string(),
  z.object({
    checkpoint: WorkloadCheckpoint.optional(),
    settings: WorkloadSettings,
    action: z.number().optional(),
    boot: z.string().optional(),
  }),
);
export type Entries = z.infer<typeof Entries>;
export type Journal = Stored<Entries>;

/** When the device first heard of a drain that is to be forced. */
export const DrainStart = z
  .object({ id: z.number(), boot: z.string(), uptimeMs: z.number(), forced: z.boolean() })
  .nullable();
export type DrainStart = z.infer<typeof DrainStart>;
