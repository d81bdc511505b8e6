import * as z from "zod";
import { isRecord } from "../../../core/util/records.ts";
import { Text } from "../../../core/validation/scalars.ts";

export const Flag = z.preprocess(
  (value) => (typeof value === "string" ? /^(true|yes|on)$/i.test(value) : value),
  z.boolean(),
);
export const Texts = z.preprocess((value) => (Array.isArray(value) ? value : [value]), z.array(Text));

/** Converts Compose's list form, `[A=1, B]`, to its map form, `{A: 1, B: null}`. */
export function asMap(value: unknown): unknown {
  if (!Array.isArray(value)) return value;
  return Object.fromEntries(
    value.map((item) => /^([^=]*)=(.*)$/s.exec(String(item))?.slice(1) ?? [String(item), null]),
  );
}

export const Pairs = z.preprocess(asMap, z.record(z.string(), Text.nullable()));
const Command = z.union([z.string(), z.array(Text)]).nullish();
export const withShorthand = <T extends z.ZodType>(key: string, schema: T): z.ZodType<z.output<T>> =>
  z.preprocess((value) => (isRecord(value) ? value : { [key]: value }), schema);

const Mount = withShorthand(
  "short",
  z.looseObject({
    short: Text.optional(),
    type: Text.optional(),
    source: Text.optional(),
    target: Text.optional(),
    read_only: Flag.optional(),
    bind: z.looseObject({ selinux: z.enum(["z", "Z"]).optional(), propagation: Text.optional() }).nullish(),
    volume: z.looseObject({ nocopy: Flag.optional() }).nullish(),
    tmpfs: z.looseObject({ size: Text.optional(), mode: Text.optional() }).nullish(),
  }),
);
const Port = withShorthand(
  "short",
  z.looseObject({
    short: Text.optional(),
    target: Text.optional(),
    published: Text.optional(),
    host_ip: Text.optional(),
    protocol: Text.optional(),
  }),
);
const FileReference = withShorthand("source", z.looseObject({ source: Text, target: Text.optional() }));
const Condition = z.enum(["service_started", "service_healthy", "service_completed_successfully"]);
const Limits = z.looseObject({ memory: Text.optional(), cpus: Text.optional() });

const Deploy = z.looseObject({
  replicas: Text.optional(),
  resources: z.looseObject({ limits: Limits.optional() }).optional(),
  restart_policy: z
    .looseObject({ condition: z.enum(["none", "on-failure", "any"]).optional(), max_attempts: Text.optional() })
    .optional(),
});

/** The fields that map to workload fields. Any other field becomes a podman option or gets a warning. */
export const Service = z.looseObject({
  image: Text.optional(),
  build: z.unknown().optional(),
  command: Command,
  entrypoint: Command,
  user: Text.optional(),
  working_dir: Text.optional(),
  environment: Pairs.nullish(),
  env_file: z
    .preprocess(
      (value) => [value].flat(),
      z.array(
        withShorthand(
          "path",
          z.looseObject({ path: Text, required: Flag.optional(), format: z.literal("raw").optional() }),
        ),
      ),
    )
    .optional(),
  labels: Pairs.nullish(),
  ports: z.array(Port).nullish(),
  volumes: z.array(Mount).nullish(),
  secrets: z.array(FileReference).optional(),
  configs: z.array(FileReference).optional(),
  networks: z
    .preprocess(
      asMap,
      z.record(
        z.string(),
        z
          .looseObject({
            aliases: z.array(Text).optional(),
            ipv4_address: Text.optional(),
            ipv6_address: Text.optional(),
          })
          .nullable(),
      ),
    )
    .optional(),
  network_mode: Text.optional(),
  depends_on: z
    .preprocess(
      asMap,
      z.record(z.string(), z.looseObject({ condition: Condition.optional(), required: Flag.optional() }).nullable()),
    )
    .optional(),
  healthcheck: z
    .looseObject({
      test: Command,
      disable: Flag.optional(),
      interval: Text.optional(),
      timeout: Text.optional(),
      retries: z.coerce.number().optional(),
      start_period: Text.optional(),
    })
    .optional(),
  restart: Text.optional(),
  stop_grace_period: Text.optional(),
  mem_limit: Text.optional(),
  cpus: Text.optional(),
  deploy: Deploy.nullish(),
  scale: Text.optional(),
  links: z.array(Text).optional(),
  volumes_from: z.array(Text).optional(),
  profiles: z.array(Text).optional(),
});
export type Service = z.infer<typeof Service>;

const Resource = z.looseObject({
  name: Text.optional(),
  external: z.unknown().optional(),
  file: Text.optional(),
  content: Text.optional(),
  environment: Text.optional(),
});
const Resources = z.record(z.string(), Resource.nullable()).nullish();

const Network = Resource.extend({
  driver: Text.optional(),
  driver_opts: z.record(z.string(), Text).nullish(),
  internal: Flag.optional(),
  enable_ipv6: Flag.optional(),
  ipam: z
    .looseObject({
      driver: Text.optional(),
      config: z
        .array(z.looseObject({ subnet: Text.optional(), gateway: Text.optional(), ip_range: Text.optional() }))
        .nullish(),
    })
    .nullish(),
});

export const ComposeFile = z.looseObject({
  version: z.unknown().optional(),
  name: Text.optional(),
  include: z.unknown().optional(),
  services: z.record(z.string(), Service).default({}),
  volumes: Resources,
  networks: z.record(z.string(), Network.nullable()).nullish(),
  secrets: Resources,
  configs: Resources,
});
export type ComposeFile = z.infer<typeof ComposeFile>;
