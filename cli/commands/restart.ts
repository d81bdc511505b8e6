import { type ChangeOptions, propose } from "../propose.ts";

export function run(options: ChangeOptions & { pull?: boolean }, device: string, workload: string): Promise<number> {
  return propose({ type: "command", command: options.pull ? "pull" : "restart", device, workload }, options);
}
