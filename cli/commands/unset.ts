import { checkName } from "../../core/model/names.ts";
import { checkOperatorKey } from "../../core/model/properties.ts";
import { type ChangeOptions, propose } from "../propose.ts";

export function run(options: ChangeOptions, device: string, keys: string[]): Promise<number> {
  checkName(device);
  for (const key of keys) checkOperatorKey(key);
  return propose({ type: "unset", device, keys, force: options.force }, options);
}
