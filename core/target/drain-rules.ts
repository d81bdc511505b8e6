import { compileConstraint } from "../constraint/compile.ts";
import { type Device, propertiesOf } from "../model/device.ts";
import type { DrainRule } from "../model/documents.ts";
import { isJob } from "../model/policies.ts";
import { canEnd, type Workload } from "../model/workload.ts";
import { compareText, withoutEmpty } from "../records.ts";

export type Ruling = Pick<Workload, "drain" | "stopOrder">;

/** Gives what the first rule, by name, says of a workload on this device. A workload's own `drain` goes before all. */
export function rulingsOn(
  device: Device,
  rules: Readonly<Record<string, DrainRule>>,
): (workload: Workload) => Ruling | undefined {
  const applying = Object.values(rules)
    .filter(({ where }) => where === undefined || compileConstraint(where)(propertiesOf(device)))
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
