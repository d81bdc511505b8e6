import { type ChangeOptions, submitChange } from "../change/submit.ts";

export function run(options: ChangeOptions & { to?: number; secret?: string }, deployment: string): Promise<number> {
  const { to, secret, force } = options;
  return submitChange({ type: "rollback", deployment, to, secret, force }, options);
}
