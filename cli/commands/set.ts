import { checkName } from "../../core/validation/names.ts";
import { type ChangeOptions, submitChange } from "../change/submit.ts";
import { parseProperties } from "../input/property-pairs.ts";

export function run(options: ChangeOptions, device: string, pairs: string[]): Promise<number> {
  checkName(device);
  return submitChange({ type: "set", device, properties: parseProperties(pairs), force: options.force }, options);
}
