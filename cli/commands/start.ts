import { type ChangeOptions, submitChange } from "../change/submit.ts";

export function run(options: ChangeOptions, device: string, workload: string): Promise<number> {
  return submitChange({ type: "command", command: "start", device, workload }, options);
}
