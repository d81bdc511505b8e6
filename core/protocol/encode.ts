import { digestText } from "../util/digest.ts";
import { byteLength, limits } from "../util/limits.ts";
import { shorten } from "../util/text.ts";
import { protocolVersion } from "./envelope.ts";
import type { PartMessage, WillMessage } from "./messages.ts";
import type { RawSpec } from "./spec.ts";
import type { ReportMessage } from "./status.ts";

/** Returns one payload, or several parts if the spec is too large for one MQTT message. */
export function encodeSpec(message: RawSpec): string[] {
  const whole = JSON.stringify(message);
  if (byteLength(whole) <= limits.messageBytes) return [whole];
  const data = Buffer.from(whole).toString("base64");
  const id = digestText(data);
  const count = Math.ceil(data.length / limits.messageBytes);
  return Array.from({ length: count }, (_, index) => {
    const slice = data.slice(index * limits.messageBytes, (index + 1) * limits.messageBytes);
    return JSON.stringify({ v: protocolVersion, type: "part", id, index, count, data: slice } satisfies PartMessage);
  });
}

/** Reassembles a spec from its parts, which may arrive in any order and more than once. */
export class PartJoiner {
  readonly #begun = new Map<string, Map<number, string>>();

  /** Returns the whole payload once the last missing part has been added. */
  add({ id, index, count, data }: PartMessage): string | undefined {
    const parts = (this.#begun.get(id) ?? new Map<number, string>()).set(index, data);
    this.#begun.set(id, parts);
    for (const abandoned of [...this.#begun.keys()].slice(0, -4)) this.#begun.delete(abandoned);
    if (parts.size < count) return undefined;
    this.#begun.delete(id);
    const whole = Array.from({ length: count }, (_, i) => parts.get(i)).join("");
    return digestText(whole) === id ? Buffer.from(whole, "base64").toString() : undefined;
  }
}

/**
 * A report is always one message. Its reasons are shortened until it fits, which it does with 200 old and 200 new
 * workloads.
 */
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
