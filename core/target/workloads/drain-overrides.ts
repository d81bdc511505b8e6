import { allProperties, type Device } from "../../catalog/device.ts";
import { compileConstraint } from "../../constraint/compile.ts";
import type { DrainRule } from "../../documents/drain-rule/drain-rule.ts";
import { isJob } from "../../documents/workload/policies.ts";
import { canEnd, type Workload } from "../../documents/workload/workload.ts";
import { compareText, withoutEmpty } from "../../util/records.ts";

export type DrainOverride = Pick<Workload, "drain" | "stopOrder">;

/**
 * Returns a function that finds the first matching drain rule, by name, for a workload on this device. A workload's own
 * `drain` field takes precedence over every rule.
 */
export function drainOverridesFor(
  device: Device,
  rules: Readonly<Record<string, DrainRule>>,
): (workload: Workload) => DrainOverride | undefined {
  const matchingRules = Object.values(rules)
    .filter(({ where }) => where === undefined || compileConstraint(where)(allProperties(device)))
    .sort((a, b) => compareText(a.name, b.name));
  return (workload) => {
    if (workload.drain || matchingRules.length === 0) return undefined;
    // A rule cannot make a drain wait for a service, because a service never ends.
    const fits = ({ labels, drain }: DrainRule): boolean =>
      (labels === undefined || compileConstraint(labels)(workload.labels ?? {})) && (!isJob(drain) || canEnd(workload));
    const rule = matchingRules.find(fits);
    return rule && withoutEmpty({ drain: rule.drain, stopOrder: workload.stopOrder ?? rule.stopOrder });
  };
}
