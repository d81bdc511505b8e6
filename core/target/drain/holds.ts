import { isJob } from "../../documents/workload/policies.ts";
import type { DrainSpec } from "../../protocol/spec.ts";
import type { Placement } from "../target.ts";

/** A drain lets a job run again until its deadline has passed. The id of a deadline is the time at which it was set. */
export function drainKeepsDown({ force }: DrainSpec, { resolved }: Placement, now: number): boolean {
  const policy = resolved.settings.drain ?? "stop";
  return isJob(policy) ? force !== undefined && now >= force.id + force.afterMs : policy === "stop";
}

export function drainPreventsStart(device: string, workload: string): string {
  return `the drain of ${device} prevents ${workload} from starting; "drover undrain ${device}" ends the drain`;
}
