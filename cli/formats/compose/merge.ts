import { isRecord, mapValues, own } from "../../../core/util/records.ts";
import type { Path } from "../../../core/validation/check.ts";

/** What makes two entries of a list the same one, of which the later stays. */
function identityOf(item: unknown, field: string): string {
  if (!isRecord(item) || !["volumes", "secrets", "configs"].includes(field)) return JSON.stringify(item);
  return String(item.target ?? item.source ?? String(item.short).split(":")[1] ?? item.short);
}

/** Compose's rules: maps merge, lists add up, and a command is replaced. */
export function merge<T>(earlier: unknown, later: T, field = ""): T {
  if (isRecord(earlier) && isRecord(later))
    return { ...earlier, ...mapValues(later, (value, key) => merge(own(earlier, key), value, key)) } as T;
  if (["command", "entrypoint", "test"].includes(field)) return later;
  // `environment:` with nothing after it takes nothing away.
  if (later === null && typeof earlier === "object" && earlier !== null) return earlier as T;
  if (!Array.isArray(earlier) || !Array.isArray(later)) return later;
  return [...new Map([...earlier, ...later].map((item) => [identityOf(item, field), item])).values()] as T;
}

export function without<T>(value: T, [step, ...rest]: Path): T {
  if (!isRecord(value) || typeof step !== "string" || !Object.hasOwn(value, step)) return value;
  const { [step]: inner, ...others } = value;
  return (rest.length === 0 ? others : { ...others, [step]: without(inner, rest) }) as T;
}
