import { labelPrefix } from "../../core/model/podman-args.ts";

export const labels = {
  device: `${labelPrefix}device`,
  workload: `${labelPrefix}workload`,
  hash: `${labelPrefix}hash`,
} as const;

export function deviceFilter(device: string): string {
  return `--filter=label=${labels.device}=${device}`;
}
