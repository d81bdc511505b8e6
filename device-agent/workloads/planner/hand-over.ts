import { defaultHandOverTimeout } from "../../../core/documents/workload/policies.ts";
import { failureThreshold } from "../../../core/protocol/condition.ts";
import { isTracked } from "../checkpoint/checkpoint.ts";
import { countFailures } from "../checkpoint/failure-streak.ts";
import { type Container, isHandingOver } from "../container.ts";
import { asSupported, sharePort, type WorkloadSpec } from "../desired.ts";
import { findStopReason } from "./plan-stop.ts";
import type { PlanInput } from "./types.ts";

/**
 * Two containers cannot bind the same host port, so a workload that keeps a host port is replaced in the normal way.
 */
export function canHandOver(old: Container, { settings, claims, override }: WorkloadSpec): boolean {
  const isSingleContainer = old.pods.length === 0;
  return (
    settings.update === "hand-over" &&
    isSingleContainer &&
    old.state === "running" &&
    !override.stopped &&
    !sharePort(old, claims)
  );
}

/**
 * Returns the old container if it should keep running beside the new one, and the time until the hand-over times out.
 * The timeout counts from when this agent process first saw the new container, so a clock change cannot shorten it.
 */
export function findActiveHandOver(input: PlanInput): { old: Container; wakeIn: number | undefined } | undefined {
  const { container, checkpoint, strays, settings, health, ages } = input;
  const old = strays.find(isHandingOver);
  if (!old || settings.update !== "hand-over" || findStopReason(input)) return undefined;
  if (!container || container.hash !== asSupported(input.desired)?.hash || !isTracked(checkpoint)) return undefined;
  if (checkpoint.phase === "stopped" || (checkpoint.phase === "completed" && checkpoint.exit === 0)) return undefined;

  const remainingMs = (settings.handOverTimeout ?? defaultHandOverTimeout) * 1000 - ages.containerMs;
  // Even after the timeout, a running container is never given up for one that is not running.
  const isUp = container.state === "running" && countFailures(checkpoint) < failureThreshold;
  if (isUp && (health?.status === "healthy" || remainingMs <= 0)) return undefined;
  return { old, wakeIn: remainingMs > 0 ? remainingMs : undefined };
}
