import * as z from "zod";
import { sameValue } from "../../util/digest.ts";
import { withoutEmpty } from "../../util/records.ts";
import { NameKey, Text } from "../../validation/scalars.ts";

const Address = z.union([z.ipv4(), z.ipv6()], { error: "is not an IP address" });
const Cidr = z.union([z.cidrv4(), z.cidrv6()], { error: "is not a subnet such as 172.20.0.0/24" });
const Alias = Text.pipe(z.string().regex(/^\w[\w.-]{0,252}$/, "is not a host name"));

/** How the agent creates a network. */
export const NetworkOptions = z.strictObject({
  driver: z.enum(["bridge", "macvlan", "ipvlan"]).optional(),
  internal: z.boolean().optional(),
  ipv6: z.boolean().optional(),
  subnets: z.array(z.strictObject({ subnet: Cidr, gateway: Address.optional(), range: Cidr.optional() })).optional(),
  /** The driver's own options, such as `mtu` or `parent`. */
  options: z.record(z.string().regex(/^[\w.-]+$/), Text).optional(),
});
export type NetworkOptions = z.infer<typeof NetworkOptions>;

const Attachment = NetworkOptions.extend({
  aliases: z.array(Alias).optional(),
  addresses: z.array(Address).optional(),
});
type Attachment = z.infer<typeof Attachment>;

export const Networks = z.preprocess(
  (value) => (Array.isArray(value) ? Object.fromEntries(value.map((name) => [name, {}])) : value),
  z.record(
    NameKey.refine((name) => /^[^_-]/.test(name), "must start with a letter or digit"),
    Attachment.nullable(),
  ),
);
type Networks = z.infer<typeof Networks>;

/** Returns the options without their default values. */
export function normalizeNetworkOptions(attachment: Attachment | null): NetworkOptions {
  const { driver, internal, ipv6, subnets, options } = attachment ?? {};
  const flags = { internal: internal || undefined, ipv6: ipv6 || undefined };
  return withoutEmpty({ driver: driver === "bridge" ? undefined : driver, ...flags, subnets, options });
}

/** The agent rebuilds a network whose options differ from a workload's, so two workloads must not disagree. */
export function findNetworkDisagreement(
  workloads: Iterable<[string, { networks?: Networks }]>,
): { network: string; first: string; second: string } | undefined {
  const seen = new Map<string, { name: string; options: NetworkOptions }>();
  for (const [name, { networks = {} }] of workloads) {
    for (const [network, attachment] of Object.entries(networks)) {
      const [options, first] = [normalizeNetworkOptions(attachment), seen.get(network)];
      if (!first) seen.set(network, { name, options });
      else if (!sameValue(first.options, options)) return { network, first: first.name, second: name };
    }
  }
  return undefined;
}
