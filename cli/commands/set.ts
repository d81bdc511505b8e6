import { checkName } from "../../core/model/names.ts";
import { parseProperties } from "../input/property-pairs.ts";
import { type ChangeOptions, propose } from "../propose.ts";

export function run(options: ChangeOptions, device: string, pairs: string[]): Promise<number> {
  checkName(device);
  return propose({ type: "set", device, properties: parseProperties(pairs), force: options.force }, options);
}
