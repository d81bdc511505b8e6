import { type ChangeOptions, submitChange } from "../change/submit.ts";

export function run(options: ChangeOptions & { to?: number }, deployment: string): Promise<number> {
  return submitChange({ type: "rollback", deployment, to: options.to, force: options.force }, options);
}
