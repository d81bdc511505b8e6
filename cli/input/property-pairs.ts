import { Refusal } from "../../core/errors.ts";
import { checkOperatorKey, type PropertyValue, propertyFromText } from "../../core/model/properties.ts";

export function splitPair(pair: string): [string, string] {
  const equals = pair.indexOf("=");
  if (equals < 0) throw new Refusal(`${JSON.stringify(pair)} is not key=value`);
  return [pair.slice(0, equals), pair.slice(equals + 1)];
}

/** Reads `k=v` arguments. */
export function parseProperties(pairs: readonly string[]): Record<string, PropertyValue> {
  const entries = pairs.map(splitPair);
  for (const [key] of entries) checkOperatorKey(key);
  return Object.fromEntries(entries.map(([key, value]) => [key, propertyFromText(value)]));
}
