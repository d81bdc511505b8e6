import { compareText } from "../util/records.ts";

export type Version = { numbers: number[]; preRelease: string[] };
export type Bound = { version: Version; inclusive: boolean };
export type VersionRange = { from: Bound; to?: Bound };

const versionPattern = /^(\d+)(?:\.(\d+))?(?:\.(\d+))?(?:-([0-9A-Za-z.-]+))?(?:\+[0-9A-Za-z.-]+)?$/;

/** `1` and `1.0` read as `1.0.0`. */
export function parseVersion(text: string): Version | undefined {
  const match = versionPattern.exec(text);
  if (!match) return undefined;
  return { numbers: match.slice(1, 4).map((part) => Number(part ?? 0)), preRelease: match[4]?.split(".") ?? [] };
}

function compareIdentifiers(a: string, b: string): number {
  const [aNumeric, bNumeric] = [/^\d+$/.test(a), /^\d+$/.test(b)];
  if (aNumeric && bNumeric) return Number(a) - Number(b);
  return aNumeric === bNumeric ? compareText(a, b) : Number(bNumeric) - Number(aNumeric);
}

/**
 * Compares by the rules of Semantic Versioning. The semver package cannot be used, because it rejects `1.09.0` and
 * `2.0`.
 */
function compareVersions(a: Version, b: Version): number {
  for (const [i, number] of a.numbers.entries()) {
    if (number !== b.numbers[i]) return number - (b.numbers[i] ?? 0);
  }
  if (a.preRelease.length === 0 || b.preRelease.length === 0) return b.preRelease.length - a.preRelease.length;
  for (const [i, identifier] of a.preRelease.entries()) {
    const other = b.preRelease[i];
    const order = other === undefined ? 1 : compareIdentifiers(identifier, other);
    if (order !== 0) return order;
  }
  return a.preRelease.length - b.preRelease.length;
}

export function inRange(version: Version, { from, to }: VersionRange): boolean {
  const within = (order: number, bound: Bound): boolean => order > 0 || (order === 0 && bound.inclusive);
  return (
    within(compareVersions(version, from.version), from) && (!to || within(compareVersions(to.version, version), to))
  );
}
