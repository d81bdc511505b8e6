import { labelPrefix } from "../../core/documents/workload/podman-args.ts";

export const labels = {
  device: `${labelPrefix}device`,
  workload: `${labelPrefix}workload`,
  hash: `${labelPrefix}hash`,
  /**
   * These two are set on the containers of a kube workload: its claimed name, and the names of the pod's containers.
   */
  kube: `${labelPrefix}kube`,
  members: `${labelPrefix}members`,
} as const;

export function droverLabels(device: string, workload: string, hash: string): Record<string, string> {
  return { [labels.device]: device, [labels.workload]: workload, [labels.hash]: hash };
}

export function deviceFilter(device: string): string {
  return `--filter=label=${labels.device}=${device}`;
}
