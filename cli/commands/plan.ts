import type { ChangeOptions } from "../change/submit.ts";
import type { FileOptions } from "../input/read-documents.ts";
import { run as apply } from "./apply.ts";

export function run(options: ChangeOptions & FileOptions): Promise<number> {
  return apply({ ...options, dryRun: true });
}
