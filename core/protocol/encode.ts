import type { TargetState } from "../change/fold.ts";
import { digestOfText } from "../digest.ts";
import { byteLength, limits } from "../limits.ts";
import { mapValues, withoutEmpty } from "../records.ts";
import { shorten } from "../text.ts";
import {
  type PartMessage,
  protocolVersion,
  type ReportMessage,
  type TargetMessage,
  type WillMessage,
} from "./messages.ts";

export function targetMessage(
  { revision, digest, placements, drain, logins }: TargetState,
  secrets?: Record<string, string>,
): TargetMessage {
  const workloads = placements.map(({ name, resolved, order, deployment }) => {
    const { labels: _cloudOnly, ...settings } = resolved.settings;
    const needs = Object.keys({ ...resolved.inputs, ...settings, ...withoutEmpty({ ...order }) }).sort();
    if (Object.keys(settings.dependsOn ?? {}).some((dependency) => dependency.includes("/"))) needs.push("remote");
    if (resolved.secrets.length > 0) needs.push("secrets");
    return { name, hash: resolved.hash, needs, inputs: resolved.inputs, settings, order, deployment };
  });
  return {
    v: protocolVersion,
    type: "target",
    revision,
    digest,
    workloads,
    drain,
    secrets,
    logins: logins && mapValues(logins, ({ version }) => version),
  };
}

/** One payload, or several parts if it would not fit. */
export function encodeTarget(message: TargetMessage): string[] {
  const whole = JSON.stringify(message);
  if (byteLength(whole) <= limits.messageBytes) return [whole];
  const data = Buffer.from(whole).toString("base64");
  const id = digestOfText(data);
  const count = Math.ceil(data.length / limits.messageBytes);
  return Array.from({ length: count }, (_, index) => {
    const slice = data.slice(index * limits.messageBytes, (index + 1) * limits.messageBytes);
    return JSON.stringify({ v: protocolVersion, type: "part", id, index, count, data: slice } satisfies PartMessage);
  });
}

/** Puts parts together, in whatever order and however often they come. */
export class PartJoiner {
  readonly #begun = new Map<string, Map<number, string>>();

  /** Gives the whole payload with its last missing part. */
  add({ id, index, count, data }: PartMessage): string | undefined {
    const parts = (this.#begun.get(id) ?? new Map<number, string>()).set(index, data);
    this.#begun.set(id, parts);
    for (const abandoned of [...this.#begun.keys()].slice(0, -4)) this.#begun.delete(abandoned);
    if (parts.size < count) return undefined;
    this.#begun.delete(id);
    const whole = Array.from({ length: count }, (_, i) => parts.get(i)).join("");
    return digestOfText(whole) === id ? Buffer.from(whole, "base64").toString() : undefined;
  }
}

/** Always one payload: reasons are shortened until it fits, and the states of 200 old and 200 new workloads do. */
export function encodeReport(report: ReportMessage): string {
  for (let length = 2048; ; length = Math.floor(length / 2)) {
    const workloads = report.workloads.map((row) => ({
      ...row,
      reason: shorten(row.reason ?? "", length) || undefined,
    }));
    const payload = JSON.stringify({ ...report, workloads });
    if (length === 0 || byteLength(payload) <= limits.messageBytes) return payload;
  }
}

export function encodeWill(nonce: string): string {
  return JSON.stringify({ v: protocolVersion, type: "will", nonce } satisfies WillMessage);
}
