import { defaultHandOverTimeout } from "../../core/model/policies.ts";
import { failuresInARow } from "../../core/protocol/messages.ts";
import { type Container, isHandingOver } from "./container.ts";
import { type Spec, sharePort, specOf } from "./desired.ts";
import { elapsed, isTracked } from "./memory.ts";
import type { Situation } from "./situation.ts";
import { restReason } from "./take-down.ts";

/** Two containers cannot have one host port, so with one the update is an ordinary one. */
export function canHandOver(old: Container, { settings, claims, order }: Spec): boolean {
  const isPlain = old.pods.length === 0;
  return (
    settings.update === "hand-over" && isPlain && old.state === "running" && !order.stopped && !sharePort(old, claims)
  );
}

/** The old container that is to run on beside the new one, and for how much longer if the new one stays up. */
export function handOverUnderWay(situation: Situation): { old: Container; wakeIn: number | undefined } | undefined {
  const { container, memory, strays, settings, health, now } = situation;
  const old = strays.find(isHandingOver);
  if (!old || settings.update !== "hand-over" || restReason(situation)) return undefined;
  if (!container || container.hash !== specOf(situation.desired)?.hash || !isTracked(memory)) return undefined;
  if (memory.phase === "stopped" || (memory.phase === "ended" && memory.exit === 0)) return undefined;

  const left = (settings.handOverTimeout ?? defaultHandOverTimeout) * 1000 - elapsed(container.createdAt, now);
  // The timeout does not trade a container that runs for one that does not.
  const isUp = container.state === "running" && memory.crashes < failuresInARow;
  if (isUp && (health?.status === "healthy" || left <= 0)) return undefined;
  return { old, wakeIn: left > 0 ? left : undefined };
}
