import { checkName } from "../../core/model/names.ts";
import { type ChangeOptions, propose } from "../propose.ts";

export function run(options: ChangeOptions, name: string): Promise<number> {
  checkName(name);
  return propose({ type: "delete-secret", name }, options);
}
