import { defaultHandOverTimeout } from "../../../core/documents/workload/policies.ts";
import { failureThreshold } from "../../../core/protocol/condition.ts";
import { elapsed, isTracked } from "../checkpoint/checkpoint.ts";
import { type Container, isHandingOver } from "../container.ts";
import { asSupported, sharePort, type WorkloadSpec } from "../desired.ts";
import { stopReason } from "./plan-stop.ts";
import type { PlanInput } from "./types.ts";

/** Two containers cannot have one host port, so with one the update is an ordinary one. */
export function canHandOver(old: Container, { settings, claims, override }: WorkloadSpec): boolean {
  const isPlain = old.pods.length === 0;
  return (
    settings.update === "hand-over" &&
    isPlain &&
    old.state === "running" &&
    !override.stopped &&
    !sharePort(old, claims)
  );
}

/** The old container that is to run on beside the new one, and for how much longer if the new one stays up. */
export function handOverUnderWay(input: PlanInput): { old: Container; wakeIn: number | undefined } | undefined {
  const { container, checkpoint, strays, settings, health, now } = input;
  const old = strays.find(isHandingOver);
  if (!old || settings.update !== "hand-over" || stopReason(input)) return undefined;
  if (!container || container.hash !== asSupported(input.desired)?.hash || !isTracked(checkpoint)) return undefined;
  if (checkpoint.phase === "stopped" || (checkpoint.phase === "completed" && checkpoint.exit === 0)) return undefined;

  const left = (settings.handOverTimeout ?? defaultHandOverTimeout) * 1000 - elapsed(container.createdAt, now);
  // The timeout does not trade a container that runs for one that does not.
  const isUp = container.state === "running" && checkpoint.crashes < failureThreshold;
  if (isUp && (health?.status === "healthy" || left <= 0)) return undefined;
  return { old, wakeIn: left > 0 ? left : undefined };
}
