import { resolve } from "node:path";
import { escapeTemplate } from "../../../core/documents/workload/template.ts";
import { mapValues, own } from "../../../core/util/records.ts";
import { readEnvFile } from "../env-file.ts";
import { type SourceLocation, warnUnsupportedKeys } from "../format.ts";
import type { Project } from "./project.ts";
import type { Service } from "./schema.ts";

export function translateEnvironment(
  service: Service,
  { folder, variables, options }: Project,
  location: SourceLocation,
): Record<string, string> {
  // A variable without a value inherits it from the shell or `.env`, and is omitted if neither sets it.
  const inherited = Object.entries(service.environment ?? {}).flatMap(([key, value]) => {
    const text = value ?? own(variables, key);
    return text === undefined ? [] : [[key, text] as const];
  });
  const listed = Object.fromEntries(inherited);
  let earlier: Record<string, string> = {};
  for (const [i, entry] of (service.env_file ?? []).entries()) {
    const { path, required = true, format } = entry;
    warnUnsupportedKeys(entry, ["path", "required", "format"], location.at("env_file", i));
    const settings = { isRaw: format === "raw", earlier, onUnset: location.warnUnset };
    const values = readEnvFile(resolve(folder, path), { ...listed, ...variables }, options.disk, settings);
    if (!values && required) location.at("env_file").refuse(`${path} does not exist`);
    earlier = { ...earlier, ...values };
  }
  return mapValues({ ...earlier, ...listed }, escapeTemplate);
}
