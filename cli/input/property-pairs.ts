import { Refusal } from "../../core/errors.ts";
import { checkOperatorKey, type PropertyValue, propertyFromText } from "../../core/model/properties.ts";

/** Reads `k=v` arguments. */
export function parseProperties(pairs: readonly string[]): Record<string, PropertyValue> {
  return Object.fromEntries(
    pairs.map((pair) => {
      const equals = pair.indexOf("=");
      if (equals < 0) throw new Refusal(`${JSON.stringify(pair)} is not key=value`);
      checkOperatorKey(pair.slice(0, equals));
      return [pair.slice(0, equals), propertyFromText(pair.slice(equals + 1))];
    }),
  );
}
