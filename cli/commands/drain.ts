import { type ChangeOptions, propose } from "../propose.ts";

export function run(options: ChangeOptions, device: string): Promise<number> {
  return propose({ type: "drain", device, forceAfterMs: options.forceAfter }, options);
}
