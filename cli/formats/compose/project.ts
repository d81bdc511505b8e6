import { isRecord } from "../../../core/util/records.ts";
import type { ReadOptions } from "../format.ts";
import type { Variables } from "../interpolate.ts";
import type { ComposeFile } from "./schema.ts";

/** What a service needs to know of the whole. `folder` is where relative paths start. */
export type Project = {
  name: string;
  folder: string;
  file: ComposeFile;
  variables: Variables;
  options: ReadOptions;
  balena: boolean;
};

/** As Compose names it, unless it is declared under a name of its own. */
export function resourceName({ name, file }: Project, kind: "volumes" | "networks" | "secrets", key: string): string {
  const declared = Object.hasOwn(file[kind] ?? {}, key) ? file[kind]?.[key] : undefined;
  if (isRecord(declared?.external)) return String(declared.external.name ?? key);
  return declared?.name ?? (declared?.external ? key : `${name}${kind === "secrets" ? "-" : "_"}${key}`);
}
