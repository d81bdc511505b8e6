import { checkName } from "../../core/validation/names.ts";
import { type ChangeOptions, submitChange } from "../change/submit.ts";

export function run(options: ChangeOptions, name: string): Promise<number> {
  checkName(name);
  return submitChange({ type: "delete-secret", name }, options);
}
