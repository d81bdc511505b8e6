import { parseDeviceMapping } from "../../../core/documents/workload/mounts.ts";
import { isRecord, mapValues, own } from "../../../core/util/records.ts";
import type { Path } from "../../../core/validation/check.ts";

/** Returns the key by which list entries are deduplicated. Of two entries with the same key, the later one wins. */
function mergeKey(item: unknown, field: string): string {
  if (field === "devices")
    return isRecord(item)
      ? String(item.target ?? item.source)
      : (parseDeviceMapping(String(item))?.destination ?? String(item));
  if (!isRecord(item) || !["volumes", "secrets", "configs"].includes(field)) return JSON.stringify(item);
  return String(item.target ?? item.source ?? String(item.short).split(":")[1] ?? item.short);
}

/** Merges by Compose's rules: maps are merged, lists are concatenated, and commands are replaced. */
export function merge<T>(earlier: unknown, later: T, field = ""): T {
  if (isRecord(earlier) && isRecord(later))
    return { ...earlier, ...mapValues(later, (value, key) => merge(own(earlier, key), value, key)) } as T;
  if (["command", "entrypoint", "test"].includes(field)) return later;
  // A key with no value, such as a bare `environment:`, keeps the earlier value.
  if (later === null && typeof earlier === "object" && earlier !== null) return earlier as T;
  if (!Array.isArray(earlier) || !Array.isArray(later)) return later;
  return [...new Map([...earlier, ...later].map((item) => [mergeKey(item, field), item])).values()] as T;
}

export function without<T>(value: T, [step, ...rest]: Path): T {
  if (!isRecord(value) || typeof step !== "string" || !Object.hasOwn(value, step)) return value;
  const { [step]: inner, ...others } = value;
  return (rest.length === 0 ? others : { ...others, [step]: without(inner, rest) }) as T;
}
