import { ValidationError } from "../../core/util/errors.ts";
import type { Client } from "../client/client.ts";
import type { Rename } from "../formats/format.ts";

/** Refuses a project that is stored under its former name, because its services would start again on empty volumes. */
export async function checkRenames(client: Client, renames: readonly Rename[]): Promise<void> {
  if (renames.length === 0) return;
  const { items } = await client.all("query/deployments", { names: renames.map(({ formerName }) => formerName) });
  for (const { name, formerName, formerWorkloads, location } of renames) {
    const stored = items.find((deployment) => deployment.name === formerName);
    if (!formerWorkloads.some((workload) => Object.hasOwn(stored?.workloads ?? {}, workload))) continue;
    throw new ValidationError(
      `${location}: COMPOSE_PROJECT_NAME names this project ${name}, but it is stored as ${formerName}, and its volumes have that name too. Pass --name ${formerName} to keep them, or --name ${name} for a separate deployment with new volumes`,
    );
  }
}
