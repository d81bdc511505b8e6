import { secretsNamedBy } from "../documents/deployment/deployment.ts";
import { ValidationError } from "../util/errors.ts";
import { omit, own } from "../util/records.ts";
import { notFoundHint, summarizeNames } from "../util/text.ts";
import type { PendingChange, Snapshot } from "./pending-change.ts";

/** A value that has been stored, and the version that stands for it. */
export type Sealed = { version: string; by: string };

export function prepareSetSecret(
  { catalog, now }: Snapshot,
  name: string,
  registry: string | undefined,
  sealed: Sealed,
): PendingChange {
  const before = own(catalog.secrets, name);
  // A login stays one when it is rotated.
  const host = registry ?? before?.registry;
  const rival = Object.entries(catalog.secrets).find(
    ([other, entry]) => host && other !== name && entry.registry === host,
  );
  if (rival) throw new ValidationError(`the secret ${rival[0]} is the login for ${host} already`);
  if (before?.version === sealed.version && before.registry === host)
    return { catalog, deployments: [], devices: [], scope: [] };
  const secrets = { ...catalog.secrets, [name]: { ...sealed, at: now, registry: host } };
  return {
    catalog: { ...catalog, secrets },
    deployments: [],
    devices: [],
    secret: { name, type: "set" },
    scope: "all",
  };
}

/** Uses through a template or a device's own variables show only in the plan. */
export function prepareDeleteSecret({ catalog }: Snapshot, name: string): PendingChange {
  if (!own(catalog.secrets, name)) {
    throw new ValidationError(
      `there is no secret "${name}"${notFoundHint("secret list", name, Object.keys(catalog.secrets))}`,
    );
  }
  const users = catalog.revisions
    .map(({ deployment }) => deployment)
    .filter((one) => secretsNamedBy(one).includes(name));
  if (users.length > 0)
    throw new ValidationError(`the secret ${name} is in use by ${summarizeNames(users.map((user) => user.name))}`);
  const secrets = omit(catalog.secrets, [name]);
  return {
    catalog: { ...catalog, secrets },
    deployments: [],
    devices: [],
    secret: { name, type: "delete" },
    scope: "all",
  };
}
