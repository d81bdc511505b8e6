import type { TargetMessage } from "../../core/protocol/messages.ts";
import type { OperatorOverride } from "../../core/protocol/overrides.ts";
import type { ContainerInputs, WorkloadSettings } from "../../core/protocol/workload-spec.ts";

type Wanted = { inputs: ContainerInputs; settings: WorkloadSettings; order?: OperatorOverride };

export function wantedOf(target: TargetMessage | undefined, workload: string): Wanted | undefined {
  return target?.workloads.find(({ name }) => name === workload) as Wanted | undefined;
}
