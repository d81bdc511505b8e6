import type { Order } from "../../core/target/orders.ts";
import { afresh, enter, isTracked, type Memory } from "./memory.ts";

/** What `drover start` or `restart` makes of a workload's memory. The planner then does the rest. */
export function carryOut(
  kind: NonNullable<Order["action"]>["kind"],
  memory: Memory | undefined,
  now: number,
): Memory | undefined {
  if (memory?.phase === "removing") return { ...memory, keepStopped: false };
  if (!isTracked(memory)) return undefined;
  // A container is tied to the image that it was made from, so a moved tag needs a new one.
  if (kind === "pull") return { phase: "removing", container: memory.container, keepStopped: false };
  if (memory.phase === "up" && kind === "start") return memory;
  const isDown = memory.phase === "due" || memory.phase === "stopped" || memory.phase === "ended";
  return isDown ? enter(afresh(memory), "due", now) : { ...afresh(memory), phase: "halting", next: "due" };
}
