import { type ChangeOptions, propose } from "../propose.ts";

export function run(options: ChangeOptions, device: string, workload: string): Promise<number> {
  return propose({ type: "command", command: "stop", device, workload }, options);
}
