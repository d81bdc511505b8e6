import { checkOperatorKey } from "../../core/documents/properties.ts";
import { checkName } from "../../core/validation/names.ts";
import { type ChangeOptions, submitChange } from "../change/submit.ts";

export function run(options: ChangeOptions, device: string, keys: string[]): Promise<number> {
  checkName(device);
  for (const key of keys) checkOperatorKey(key);
  return submitChange({ type: "unset", device, keys, force: options.force }, options);
}
