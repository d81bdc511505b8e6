import { type ChangeOptions, propose } from "../propose.ts";

export function run(options: ChangeOptions & { to?: number }, deployment: string): Promise<number> {
  return propose({ type: "rollback", deployment, to: options.to, force: options.force }, options);
}
