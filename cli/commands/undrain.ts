import { type ChangeOptions, submitChange } from "../change/submit.ts";

export function run(options: ChangeOptions, device: string): Promise<number> {
  return submitChange({ type: "undrain", device }, options);
}
