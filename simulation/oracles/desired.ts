import type { OperatorOverride } from "../../core/protocol/overrides.ts";
import type { DeviceSpec } from "../../core/protocol/spec.ts";
import type { ContainerInputs, WorkloadSettings } from "../../core/protocol/workload-spec.ts";

type DesiredWorkload = {
  inputs: ContainerInputs;
  settings: WorkloadSettings;
  order?: OperatorOverride;
  rollback?: boolean;
};

export function findDesired(target: DeviceSpec | undefined, workload: string): DesiredWorkload | undefined {
  return target?.workloads.find(({ name }) => name === workload) as DesiredWorkload | undefined;
}
