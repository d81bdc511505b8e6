/** The checks of a plan as a whole. The server runs them as it commits, and the CLI runs them to explain a plan. */

import * as z from "zod";
import type { DeploymentEdit } from "../catalog/change.ts";
import { type ErrorCode, ValidationError } from "../util/errors.ts";
import { groupBy } from "../util/records.ts";
import { plural, summarizeNames } from "../util/text.ts";
import type { DevicePlan } from "./device-plan.ts";

export const Guards = z.strictObject({
  maxRestarts: z
    .int()
    .min(0)
    .optional()
    .describe("Refuse the change if it would stop more running containers than this."),
  refuseEmptyMatch: z
    .boolean()
    .optional()
    .describe("Refuse an edit after which a deployment no longer matches any device."),
});
export type Guards = z.infer<typeof Guards>;

/** Returns one line for each distinct message, with the devices that it applies to. */
export function groupByMessage(plans: readonly DevicePlan[], pick: (plan: DevicePlan) => string[]): string[] {
  const pairs = plans.flatMap((plan) => pick(plan).map((message) => ({ message, device: plan.device })));
  return [...groupBy(pairs, ({ message }) => message)].map(
    ([message, group]) => `${summarizeNames(group.map(({ device }) => device).sort())}: ${message}`,
  );
}

/** Returns the running containers that would stop, each as `device/workload`. */
export function listStoppedContainers(plans: readonly DevicePlan[]): string[] {
  return plans.flatMap(({ device, stops }) => stops.map((workload) => `${device}/${workload}`)).sort();
}

/** Returns the edited deployments that match a device now and would match none, which is usually a typo. */
export function listEmptiedDeployments(plans: readonly DevicePlan[], edits: readonly DeploymentEdit[]): string[] {
  const matchedBefore = new Set(plans.flatMap((plan) => plan.matchedBefore));
  const matchedAfter = new Set(plans.flatMap((plan) => plan.matchedAfter));
  return edits.map(({ name }) => name).filter((name) => matchedBefore.has(name) && !matchedAfter.has(name));
}

export function describeEmptyMatch(deployments: readonly string[]): string {
  return `${summarizeNames(deployments)} had devices and would match none; if that is meant, apply it with --allow-empty`;
}

export function describeExcessRestarts(
  plans: readonly DevicePlan[],
  maxRestarts: number | undefined,
): string | undefined {
  const stops = listStoppedContainers(plans);
  if (maxRestarts === undefined || stops.length <= maxRestarts) return undefined;
  return `this would stop ${plural(stops.length, "running container")} (${summarizeNames(stops)}), and --max-restarts is ${maxRestarts}`;
}

/** Throws if the change would create a dependency cycle, delete a secret in use, defy a drain or break one of `guards`. */
export function enforceGuards(plans: readonly DevicePlan[], edits: readonly DeploymentEdit[], guards: Guards): void {
  const refusals: { code: ErrorCode; message: string }[] = [];
  for (const code of ["DependencyCycle", "SecretInUse", "DeviceDraining"] as const) {
    const pick = ({ violations }: DevicePlan): string[] =>
      violations.flatMap((one) => (one.code === code ? one.message : []));
    refusals.push(...groupByMessage(plans, pick).map((message) => ({ code, message })));
  }
  const emptied = guards.refuseEmptyMatch ? listEmptiedDeployments(plans, edits) : [];
  if (emptied.length > 0) refusals.push({ code: "EmptyMatch", message: describeEmptyMatch(emptied) });
  const excess = describeExcessRestarts(plans, guards.maxRestarts);
  if (excess) refusals.push({ code: "TooManyRestarts", message: excess });
  const [first] = refusals;
  if (first) throw new ValidationError(refusals.map(({ message }) => message).join("\n"), { code: first.code });
}
