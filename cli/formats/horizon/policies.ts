import { compileConstraint } from "../../../core/constraint/compile.ts";
import type { PropertyValue } from "../../../core/constraint/values.ts";
import { ValidationError } from "../../../core/util/errors.ts";
import { own } from "../../../core/util/records.ts";
import type { SourceLocation } from "../format.ts";
import type { Section } from "./schema.ts";

export const allowPrivileged = "openhorizon.allowPrivileged";

const facts = {
  "openhorizon.cpu": "drover.cpus",
  "openhorizon.memory": "drover.memory",
  "openhorizon.arch": "drover.arch",
};
const unreported = /^openhorizon\.(hardwareId|operatingSystem|containerized|kubernetes\w+)$/;
const architectures = { x86_64: "amd64", aarch64: "arm64", armhf: "arm" };

export const ociArch = (arch: string): string => own(architectures, arch) ?? arch;

/**
 * Returns the constraints with Horizon's built-in properties renamed to Drover's. A constraint that contains an OR is
 * parenthesized, so that the results can be joined with `&&`.
 */
export function translateConstraints({ constraints }: Section, location: SourceLocation): string[] {
  return constraints.flatMap((constraint, i) => {
    if (constraint.trim() === "") return [];
    try {
      compileConstraint(constraint);
    } catch (error) {
      if (!(error instanceof ValidationError)) throw error;
      return location.at("constraints", i).refuse(error.message) ?? [];
    }
    const renamed = constraint.replace(/"(?:[^"\\]|\\.)*"|(?<![\w.-])openhorizon\.[\w.]+/g, (word) => {
      if (unreported.test(word))
        location
          .at("constraints", i)
          .warn(`no device reports ${word}, so it matches only devices on which you set it with "drover set"`);
      return own(facts, word) ?? word;
    });
    return /\|\||\bOR\b/.test(renamed) ? `(${renamed})` : renamed;
  });
}

function castProperty(value: PropertyValue, type = ""): PropertyValue {
  if (type === "list of strings")
    return String(value)
      .split(",")
      .map((item) => item.trim());
  if ((type === "int" || type === "float") && Number.isFinite(Number(value))) return Number(value);
  if (type === "boolean") return String(value) === "true";
  return type === "string" || type === "version" ? String(value) : value;
}

export function translateProperties({ properties }: Section, location: SourceLocation): Record<string, PropertyValue> {
  const entries = properties.flatMap(({ name, value, type }, i) => {
    if (!own(facts, name)) return [[name, castProperty(value, type)]];
    return location.at("properties", i).warn(`is ignored: each device reports ${own(facts, name)} itself`) ?? [];
  });
  return Object.fromEntries(entries);
}

/** A range that is a single version matches that version and later ones. `1` is short for `1.0.0`. */
export function isVersionInRange(version: string, range: string | undefined): boolean {
  if (!range) return true;
  const full = range.replace(/(?<![\w.-])\d+(\.\d+)?(?![\w.])/g, (short) =>
    `${short}.0.0`.split(".").slice(0, 3).join("."),
  );
  return compileConstraint(`version in ${full}`)({ version });
}
