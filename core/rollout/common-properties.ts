/** Finds what the failed devices of a rollout have in common, and the healthy ones lack. */

import type { Properties } from "../constraint/values.ts";
import { own } from "../util/records.ts";
import type { DeviceRolloutStatus, RolloutStage } from "./device-stage.ts";

type Term = { text: string; holds(properties: Properties): boolean };

const maxTerms = 5;

function equalTo(key: string, value: string | number | boolean): Term {
  const isBare = typeof value !== "string" || /^[A-Za-z][\w.-]*$/.test(value);
  return { text: `${key} == ${isBare ? value : JSON.stringify(value)}`, holds: (other) => own(other, key) === value };
}

function bounded(key: string, operator: "<=" | ">=", bound: number): Term {
  const holds = (other: Properties): boolean => {
    const value = own(other, key);
    return typeof value === "number" && (operator === "<=" ? value <= bound : value >= bound);
  };
  return { text: `${key} ${operator} ${bound}`, holds };
}

/** Returns the terms that hold on every failed device. */
function sharedTerms(failed: readonly Properties[]): Term[] {
  return Object.entries(failed[0] ?? {}).flatMap(([key, first]) => {
    if (key === "drover.name" || Array.isArray(first)) return [];
    const values = failed.map((properties) => own(properties, key));
    if (values.every((value) => value === first)) return [equalTo(key, first)];
    if (!values.every((value) => typeof value === "number")) return [];
    const sorted = values.toSorted((a, b) => a - b);
    return [bounded(key, "<=", sorted.at(-1) ?? 0), bounded(key, ">=", sorted[0] ?? 0)];
  });
}

/** Each result is a constraint. Two terms are combined only if no single term tells the devices apart. */
export function findCommonProperties(statuses: readonly DeviceRolloutStatus[]): string[] {
  const at = (stage: RolloutStage): Properties[] =>
    statuses.filter((status) => status.stage === stage).map(({ properties }) => properties);
  const healthy = at("healthy");
  if (healthy.length === 0) return [];
  const terms = sharedTerms(at("failed")).filter(({ holds }) => !healthy.every(holds));
  const single = terms.filter(({ holds }) => !healthy.some(holds));
  if (single.length > 0) return single.slice(0, maxTerms).map(({ text }) => text);
  for (const [i, first] of terms.entries()) {
    const alike = healthy.filter(first.holds);
    const second = terms.slice(i + 1).find(({ holds }) => !alike.some(holds));
    if (second) return [`${first.text} && ${second.text}`];
  }
  return [];
}
