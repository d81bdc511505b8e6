import * as z from "zod";
import { checkName } from "../../../core/validation/names.ts";
import { checkedBy, NameKey, Text } from "../../../core/validation/scalars.ts";

/** Ankaios reads an empty value as an absent one. */
const optional = <T extends z.ZodType>(schema: T): z.ZodType<z.output<T> | undefined> =>
  z.preprocess((value) => value ?? undefined, schema.optional());

const Masks = optional(z.array(z.string().min(1, "an empty filter mask is not allowed")));
const Rules = optional(z.array(z.looseObject({ filterMask: Masks, filterMasks: Masks })));

/** Tags are a list of `{key, value}` before Ankaios v1, and a map from v1 on. */
const Tags = z.union(
  [
    z.record(
      z.string(),
      z.preprocess((value) => value ?? "", Text),
    ),
    z
      .array(z.strictObject({ key: Text, value: Text }))
      .transform((tags) => Object.fromEntries(tags.map(({ key, value }) => [key, value]))),
  ],
  { error: "must be a map of text, or a list of key and value" },
);

const File = z
  .strictObject({ mountPoint: z.string(), data: z.string().optional(), binaryData: z.string().optional() })
  .refine(
    ({ data, binaryData }) => (data === undefined) !== (binaryData === undefined),
    "needs either data or binaryData",
  );

/** Accepts the fields of every Ankaios version, because real files mix them. */
export const ManifestWorkload = z.strictObject({
  runtime: z.enum(["podman", "podman-kube", "containerd"]),
  runtimeConfig: z.string(),
  agent: optional(Text.transform(checkedBy((name: string) => name === "" || name.includes("{{") || checkName(name)))),
  restart: optional(z.boolean()),
  restartPolicy: optional(z.enum(["NEVER", "ON_FAILURE", "ALWAYS"])),
  updateStrategy: optional(z.enum(["UNSPECIFIED", "AT_LEAST_ONCE", "AT_MOST_ONCE"])),
  dependencies: optional(
    z.record(NameKey, z.enum(["ADD_COND_RUNNING", "ADD_COND_SUCCEEDED", "ADD_COND_FAILED", "RUNNING", "STOPPED"])),
  ),
  tags: optional(Tags),
  accessRights: optional(z.strictObject({ allow: Rules, deny: Rules })),
  controlInterfaceAccess: optional(z.strictObject({ allowRules: Rules, denyRules: Rules })),
  configs: optional(z.record(NameKey, Text.transform(checkedBy(checkName)))),
  files: optional(z.array(File)),
});
export type ManifestWorkload = z.infer<typeof ManifestWorkload>;

export const Manifest = z.strictObject({
  apiVersion: optional(z.enum(["v0.1", "v1"], { error: "must be v0.1 or v1 for Ankaios, or drover/v1" })),
  workloads: optional(z.record(NameKey, ManifestWorkload)),
  configs: optional(z.record(NameKey, z.unknown())),
  cronJobs: optional(z.record(z.string(), z.unknown())),
});
export type Manifest = z.infer<typeof Manifest>;

export const PodmanConfig = z.strictObject({
  image: Text,
  generalOptions: optional(z.array(Text)),
  commandOptions: optional(z.array(Text)),
  commandArgs: optional(z.array(Text)),
});

export const KubeConfig = z.strictObject({
  manifest: z.string(),
  generalOptions: optional(z.array(Text)),
  playOptions: optional(z.array(Text)),
  downOptions: optional(z.array(Text)),
  controlInterfaceTarget: optional(Text),
});
