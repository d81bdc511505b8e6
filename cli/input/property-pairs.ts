import type { PropertyValue } from "../../core/constraint/values.ts";
import { checkOperatorKey, propertyFromText } from "../../core/documents/properties.ts";
import { ValidationError } from "../../core/util/errors.ts";

export function splitPair(pair: string): [string, string] {
  const equals = pair.indexOf("=");
  if (equals < 0) throw new ValidationError(`${JSON.stringify(pair)} is not key=value`);
  return [pair.slice(0, equals), pair.slice(equals + 1)];
}

/** Reads `k=v` arguments. */
export function parseProperties(pairs: readonly string[]): Record<string, PropertyValue> {
  const entries = pairs.map(splitPair);
  for (const [key] of entries) checkOperatorKey(key);
  return Object.fromEntries(entries.map(([key, value]) => [key, propertyFromText(value)]));
}
