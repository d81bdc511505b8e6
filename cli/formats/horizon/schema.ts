import * as z from "zod";
import { Text } from "../../../core/validation/scalars.ts";

const list = <T extends z.ZodType>(item: T): z.ZodType<z.output<T>[]> =>
  z.preprocess((value) => value ?? [], z.array(item));
const Value = z.union([z.string(), z.number(), z.boolean(), z.array(Text)]);

const Section = z.looseObject({
  properties: list(z.strictObject({ name: z.string(), value: Value, type: z.string().optional() })),
  constraints: list(z.string()),
});
export type Section = z.infer<typeof Section>;

/** A node policy or a service policy. */
export const Policy = Section.extend({ deployment: Section.nullish(), management: Section.nullish() });
export type Policy = z.infer<typeof Policy>;

const ForService = z.looseObject({
  serviceUrl: Text,
  serviceArch: Text.optional(),
  serviceVersionRange: Text.optional(),
});
export type ForService = z.infer<typeof ForService>;
export const UserInput = ForService.extend({ inputs: list(z.looseObject({ name: z.string(), value: Value })) });
export type UserInput = z.infer<typeof UserInput>;

export const DeploymentPolicy = Section.extend({
  service: z.looseObject({
    name: Text,
    arch: Text.optional(),
    serviceVersions: z
      .array(
        z.looseObject({ version: Text, priority: z.looseObject({ priority_value: z.number().optional() }).nullish() }),
      )
      .min(1, "needs a version"),
  }),
  userInput: list(UserInput),
  secretBinding: list(ForService.extend({ secrets: list(z.record(z.string(), Text)) })),
});
export type DeploymentPolicy = z.infer<typeof DeploymentPolicy>;

/** The older form of a node's user input. */
export const UserInputFile = z.looseObject({
  services: list(
    z.looseObject({ url: Text, versionRange: Text.optional(), variables: z.record(z.string(), Value).nullish() }),
  ),
});

export type UserInputFile = z.infer<typeof UserInputFile>;

const Port = z.strictObject({ HostPort: Text, HostIP: Text.optional() });

export const Container = z.looseObject({
  image: Text,
  command: list(Text),
  entrypoint: list(Text),
  environment: list(Text),
  user: Text.optional(),
  privileged: z.boolean().optional(),
  network: Text.optional(),
  binds: list(Text),
  ports: list(Port),
  specific_ports: list(Port),
  ephemeral_ports: list(z.strictObject({ port_and_protocol: Text, localhost_only: z.boolean().optional() })),
  cap_add: list(Text),
  devices: list(Text),
  security_opt: list(Text),
  tmpfs: z.record(z.string(), Text).optional(),
  sysctls: z.record(z.string(), Text).optional(),
  secrets: z.record(z.string(), z.unknown()).optional(),
  pid: Text.optional(),
  ipc: Text.optional(),
  max_memory_mb: z.coerce.number().optional(),
  max_cpus: z.coerce.number().optional(),
});
export type Container = z.infer<typeof Container>;

function fromJsonText(value: unknown): unknown {
  try {
    return typeof value === "string" ? JSON.parse(value || "null") : value;
  } catch {
    return value;
  }
}

const Inputs = list(z.looseObject({ name: z.string(), defaultValue: Text.optional() }));

export const Definition = z.looseObject({
  org: Text.optional(),
  url: Text,
  version: Text,
  arch: Text,
  sharable: Text.optional(),
  requiredServices: list(z.looseObject({ url: Text, versionRange: Text.optional(), version: Text.optional() })),
  userInput: Inputs,
  userInputs: Inputs,
  deployment: z.preprocess(
    fromJsonText,
    z.looseObject({ services: z.record(z.string(), Container).optional() }).nullish(),
  ),
});
export type Definition = z.infer<typeof Definition>;
