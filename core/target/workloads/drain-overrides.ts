import { allProperties, type Device } from "../../catalog/device.ts";
import { compileConstraint } from "../../constraint/compile.ts";
import type { DrainRule } from "../../documents/drain-rule/drain-rule.ts";
import { isJob } from "../../documents/workload/policies.ts";
import { canEnd, type Workload } from "../../documents/workload/workload.ts";
import { compareText, withoutEmpty } from "../../util/records.ts";

export type DrainOverride = Pick<Workload, "drain" | "stopOrder">;

/** Gives what the first rule, by name, says of a workload on this device. A workload's own `drain` goes before all. */
export function drainOverridesFor(
  device: Device,
  rules: Readonly<Record<string, DrainRule>>,
): (workload: Workload) => DrainOverride | undefined {
  const applying = Object.values(rules)
    .filter(({ where }) => where === undefined || compileConstraint(where)(allProperties(device)))
    .sort((a, b) => compareText(a.name, b.name));
  return (workload) => {
    if (workload.drain || applying.length === 0) return undefined;
    // A drain would wait for ever for a service.
    const fits = ({ labels, drain }: DrainRule): boolean =>
      (labels === undefined || compileConstraint(labels)(workload.labels ?? {})) && (!isJob(drain) || canEnd(workload));
    const rule = applying.find(fits);
    return rule && withoutEmpty({ drain: rule.drain, stopOrder: workload.stopOrder ?? rule.stopOrder });
  };
}
