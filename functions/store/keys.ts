import { digestText } from "../../core/util/digest.ts";
import type { Key } from "./attributes.ts";
import type { Range } from "./table.ts";

export const shards: readonly number[] = Array.from({ length: 16 }, (_, shard) => shard);

export function shardFor(device: string): number {
  return Number.parseInt(digestText(device).charAt(0), 16) % shards.length;
}

export const deviceParts = ["device", "status", "target"] as const;
export type DevicePart = (typeof deviceParts)[number];

const partition = (shard: number): string => `shard#${String(shard).padStart(2, "0")}`;
const inShard = (device: string, sk: string): Key => ({ pk: partition(shardFor(device)), sk });
const withPrefix = (shard: number, prefix: string): Range => ({
  pk: partition(shard),
  first: prefix,
  last: `${prefix}~`,
});
const padded = (number: number): string => String(number).padStart(12, "0");

export const keys = {
  head: { pk: "head", sk: "head" } satisfies Key,
  change: (number: number): Key => ({ pk: "changes", sk: padded(number) }),
  blob: (digest: string): Key => ({ pk: `blob#${digest}`, sk: "blob" }),
  token: (digest: string): Key => ({ pk: "tokens", sk: digest }),
  secret: (name: string, version: string): Key => ({ pk: `secret#${name}`, sk: version }),
  cursor: (shard: number): Key => ({ pk: partition(shard), sk: "cursor" }),
  // "#" sorts before every character of a name, so a device's items stay together, and devices in order of name.
  part: (device: string, part: DevicePart): Key => inShard(device, `d#${device}#${part}`),
  open: (device: string): Key => inShard(device, `open#${device}`),
  log: (device: string, id: string, seq: number): Key => ({ pk: "logs", sk: `${device}#${id}#${padded(seq)}` }),
  mark: (device: string): Key => inShard(device, `mark#${device}`),
  connectionCheck: (device: string): Key => inShard(device, `check#${device}`),
  revocation: (device: string, certificateId: string): Key => inShard(device, `revoke#${device}#${certificateId}`),
  revoked: (device: string, certificateId: string): Key => inShard(device, `revoked#${device}#${certificateId}`),
};

export const ranges = {
  changes: (first: number, last: number): Range => ({
    pk: "changes",
    first: padded(first),
    last: padded(last),
  }),
  device: (device: string): Range => withPrefix(shardFor(device), `d#${device}#`),
  devicesAfter: (shard: number, device: string): Range => ({
    pk: partition(shard),
    first: `d#${device}#~`,
    last: "d#~",
  }),
  open: (shard: number): Range => withPrefix(shard, "open#"),
  secret: (name: string): Range => ({ pk: `secret#${name}`, first: "#", last: "~" }),
  tokens: (prefix: string): Range => ({ pk: "tokens", first: prefix || "#", last: `${prefix}~` }),
  logs: { pk: "logs", first: "#", last: "~" } satisfies Range,
  logStream: (device: string, id: string): Range => ({
    pk: "logs",
    first: `${device}#${id}#`,
    last: `${device}#${id}#~`,
  }),
  marks: (shard: number): Range => withPrefix(shard, "mark#"),
  connectionChecks: (shard: number): Range => withPrefix(shard, "check#"),
  revocations: (shard: number): Range => withPrefix(shard, "revoke#"),
  revocationsOf: (device: string): Range => withPrefix(shardFor(device), `revoke#${device}#`),
  revoked: (shard: number): Range => withPrefix(shard, "revoked#"),
};

/** The device that an item of a shard is about. */
export function deviceNameFromKey({ sk }: Key): string {
  return sk.split("#")[1] ?? "";
}
