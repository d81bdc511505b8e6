import type { PolicyStatement } from "../../core/protocol/device-policy.ts";
import { matchesPattern } from "../../core/util/wildcard.ts";

/** `attached` says that the connection's certificate is active, and attached to the thing that its client id names. */
export type Connection = { clientId: string; attached: boolean };

/** Evaluates as much of IoT Core's policy language as the device policy uses. */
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
  const applying = policy.filter(({ Action, Resource, Condition }) => {
    const pattern = Resource.replace(/\$\{([^}]+)\}/g, (_, name: string) => variables[name] ?? "");
    const conditions = Object.values(Condition ?? {}).flatMap(Object.entries<string>);
    const holds = conditions.every(([name, wanted]) => matchesPattern(wanted, variables[name] ?? ""));
    return holds && matchesPattern(Action, action) && matchesPattern(pattern, resource);
  });
  return applying.length > 0 && applying.every(({ Effect }) => Effect === "Allow");
}
