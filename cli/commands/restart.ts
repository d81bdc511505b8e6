import { type ChangeOptions, submitChange } from "../change/submit.ts";

export function run(options: ChangeOptions & { pull?: boolean }, device: string, workload: string): Promise<number> {
  return submitChange({ type: "command", command: options.pull ? "pull" : "restart", device, workload }, options);
}
