import type { TargetMessage } from "../../core/protocol/messages.ts";
import type { Order } from "../../core/target/orders.ts";
import type { ContainerInputs, Settings } from "../../core/target/spec.ts";

type Wanted = { inputs: ContainerInputs; settings: Settings; order?: Order };

export function wantedOf(target: TargetMessage | undefined, workload: string): Wanted | undefined {
  return target?.workloads.find(({ name }) => name === workload) as Wanted | undefined;
}
