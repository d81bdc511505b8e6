import type { PolicyStatement } from "../../core/protocol/device-policy.ts";
import { matchesPattern } from "../../core/util/wildcard.ts";

/** `attached` is true if the connection's certificate is active and attached to the thing that its client ID names. */
export type Connection = { clientId: string; attached: boolean };

/** Evaluates the subset of IoT Core's policy language that the device policy uses. */
export function isAllowed(
  policy: readonly PolicyStatement[],
  { clientId, attached }: Connection,
  action: string,
  resource: string,
): boolean {
  const variables: Record<string, string> = {
    "iot:Connection.Thing.ThingName": clientId,
    "iot:Connection.Thing.IsAttached": String(attached),
  };
  const matching = policy.filter(({ Action, Resource, Condition }) => {
    const pattern = Resource.replace(/\$\{([^}]+)\}/g, (_, name: string) => variables[name] ?? "");
    const conditions = Object.values(Condition ?? {}).flatMap(Object.entries<string>);
    const conditionsMatch = conditions.every(([name, wanted]) => matchesPattern(wanted, variables[name] ?? ""));
    return conditionsMatch && matchesPattern(Action, action) && matchesPattern(pattern, resource);
  });
  return matching.length > 0 && matching.every(({ Effect }) => Effect === "Allow");
}
