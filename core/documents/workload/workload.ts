import { split } from "shlex";
import * as z from "zod";
import { errorMessage, ValidationError } from "../../util/errors.ts";
import { isRecord } from "../../util/records.ts";
import { check } from "../../validation/check.ts";
import { checkName } from "../../validation/names.ts";
import { checkedBy, NameKey, parsedBy, Text } from "../../validation/scalars.ts";
import { parseDuration, parseSize } from "../../validation/units.ts";
import { findOversizedArgument, oversizedArgumentMessage } from "./argument-size.ts";
import { parseKube } from "./kube.ts";
import { listPodTemplates } from "./pod.ts";
import { checkPodmanArgs } from "./podman-args.ts";
import { DependencyCondition, DrainPolicy, isJob, networkModes, Restart, UpdateStrategy } from "./policies.ts";
import { parseHostPorts } from "./ports.ts";
import { rejectTemplate, renderTemplate, templateReferences } from "./template.ts";

const Template = Text.transform(checkedBy(templateReferences));
const Plain = Text.transform(checkedBy(rejectTemplate));

export function checkImage(image: string): void {
  if (!/^[\w[][\w.:/@+[\]-]*$/.test(image)) {
    throw new ValidationError(`${JSON.stringify(image)} is not an image name such as docker.io/library/nginx:1.27`);
  }
}

/** A command that is given as one string is split with shell quoting rules, but no shell runs it. */
function splitCommand(command: unknown): unknown {
  if (typeof command !== "string") return command;
  try {
    return split(command.replace(/(?<!\$)\$\{\{\s*([^\s{}]+)\s*\}\}/g, (_, reference) => `\${{${reference}}}`));
  } catch (error) {
    throw new ValidationError(`cannot be split into words: ${errorMessage(error)}`);
  }
}

function checkVolume(volume: string): void {
  const parts = volume.split(":");
  const [source = "", destination = source] = parts;
  if (parts.length > 3 || !destination.startsWith("/")) {
    throw new ValidationError(
      `${JSON.stringify(volume)} is not a volume such as data:/var/lib/data or /etc/app:/etc/app:ro`,
    );
  }
  if (!/^(\/|[A-Za-z0-9][\w.-]*$)/.test(source)) {
    throw new ValidationError(
      `${JSON.stringify(source)} is neither a volume's name nor an absolute path on the device`,
    );
  }
}

function checkVariable(name: string): void {
  if (!/^[^\s=\0]+$/.test(name)) throw new ValidationError(`${JSON.stringify(name)} is not a variable name`);
}

const SecretName = z.strictObject({
  secret: Text.transform(checkedBy((name: string) => checkName(renderTemplate(name, () => "x")))),
});

const textOrSecretJsonSchema = {
  anyOf: [
    { type: ["string", "number", "boolean"] },
    {
      type: "object",
      properties: { secret: { type: ["string", "number", "boolean"] } },
      required: ["secret"],
      additionalProperties: false,
    },
  ],
};

/**
 * Accepts text or `{secret: NAME}`. A zod union is not used, because its error would not say what is wrong with the
 * form that the user meant.
 */
function orSecret(text: z.ZodType<string>): z.ZodType<string | z.infer<typeof SecretName>> {
  return z
    .unknown()
    .transform((value, context) => {
      const result = check<string | z.infer<typeof SecretName>>(isRecord(value) ? SecretName : text, value);
      if (result.ok) return result.value;
      for (const { path, message } of result.problems) context.addIssue({ code: "custom", message, path: [...path] });
      return z.NEVER;
    })
    .meta(textOrSecretJsonSchema);
}

function checkDependency(name: string): void {
  const slash = name.indexOf("/");
  for (const part of slash < 0 ? [name] : [name.slice(0, slash), name.slice(slash + 1)]) checkName(part);
}

const Command = z.preprocess(parsedBy(splitCommand), z.array(Template));

export const Env = z.record(z.string().transform(checkedBy(checkVariable)), orSecret(Template));
export type Env = z.infer<typeof Env>;

const Cpus = z.preprocess(
  (value) => (typeof value === "string" && /^[\d.]+$/.test(value) ? Number(value) : value),
  z.number().min(0).max(4096),
);

const Duration = Text.transform(checkedBy(parseDuration));
const Interval = Text.transform(
  checkedBy((text: string) => {
    if (parseDuration(text) < 100) throw new ValidationError("must be at least 100ms");
  }),
);

function checkFilePath(path: string): void {
  if (!/^(\/(?!\.\.?(\/|$))[^/:\0]+)+$/.test(path)) {
    throw new ValidationError(`${JSON.stringify(path)} is not the absolute path of a file, without ":" and ".."`);
  }
}

/** File contents are not passed as arguments, so they may contain NUL and exceed Linux's limit on an argument. */
const FileText = z.preprocess(
  (value) => (typeof value === "number" || typeof value === "boolean" ? String(value) : value),
  z.string().transform(checkedBy(templateReferences)),
);

const Alias = Text.pipe(z.string().regex(/^\w[\w.-]{0,252}$/, "is not a host name"));
const Networks = z.preprocess(
  (value) => (Array.isArray(value) ? Object.fromEntries(value.map((name) => [name, {}])) : value),
  z.record(
    NameKey.refine((name) => /^[^_-]/.test(name), "must start with a letter or digit"),
    z.strictObject({ aliases: z.array(Alias).optional() }).nullable(),
  ),
);

const Healthcheck = z.strictObject({
  /** As in Compose, and unlike a workload's command, one string is run by the container's shell. */
  command: z.preprocess(
    (value) => (typeof value === "string" ? ["sh", "-c", value] : value),
    z.array(Plain).min(1, "needs a program to run"),
  ),
  interval: Interval.optional(),
  timeout: Interval.optional(),
  retries: z.int().min(1).optional(),
  startPeriod: Duration.optional(),
});

/** These fields cannot be used with `kube`, because the manifest sets them. */
const containerFields = {
  image: Text.transform(checkedBy((image: string) => checkImage(renderTemplate(image, () => "x")))).optional(),
  command: Command.optional(),
  entrypoint: Command.optional(),
  user: Plain.optional(),
  workdir: Plain.refine((path) => path === "" || path.startsWith("/"), "must be an absolute path").optional(),
  env: Env.optional(),
  files: z.record(z.string().transform(checkedBy(checkFilePath)), orSecret(FileText)).optional(),
  binaryFiles: z.record(z.string().transform(checkedBy(checkFilePath)), z.base64("must be base64")).optional(),
  ports: z.array(Plain.transform(checkedBy(parseHostPorts))).optional(),
  volumes: z.array(Plain.transform(checkedBy(checkVolume))).optional(),
  createHostPaths: z.boolean().optional(),
  limits: z.strictObject({ memory: Text.transform(checkedBy(parseSize)).optional(), cpus: Cpus.optional() }).optional(),
  healthcheck: Healthcheck.optional(),
  restart: Restart.optional(),
};

const Fields = z.strictObject({
  ...containerFields,
  kube: z.string().transform(checkedBy(rejectTemplate)).transform(checkedBy(parseKube)).optional(),
  networks: Networks.optional(),
  dependsOn: z.record(z.string().transform(checkedBy(checkDependency)), DependencyCondition).optional(),
  startedIsEnough: z.boolean().optional(),
  update: UpdateStrategy.optional(),
  handOverTimeout: Duration.optional(),
  drain: DrainPolicy.optional(),
  stopOrder: z.int().optional(),
  stopTimeout: Duration.optional(),
  labels: z.record(z.string(), Text).optional(),
  podmanArgs: z.array(Plain).transform(checkedBy(checkPodmanArgs)).optional(),
});
export type Workload = z.infer<typeof Fields>;

/** Returns true if the workload's restart policy lets it finish. */
export function canEnd({ kube, restart }: Workload): boolean {
  if (kube === undefined) return restart === "no";
  return listPodTemplates(parseKube(kube)).every(({ spec }) =>
    ["Never", "OnFailure"].includes(spec.restartPolicy ?? ""),
  );
}

/** Yields the fields that are valid by themselves, but not in this combination. */
function* mismatches(workload: Workload): Generator<[field: string, message: string]> {
  const { image, kube, drain, update } = workload;
  if (kube === undefined) {
    if (image === undefined) yield ["image", "is required"];
    if (isJob(drain) && !canEnd(workload)) yield ["drain", `${drain} needs restart: no`];
  } else {
    for (const field of Object.keys(workload).filter((key) => key in containerFields)) {
      yield [field, "cannot be used with kube; set it in the manifest"];
    }
    if (isJob(drain) && !canEnd(workload))
      yield ["drain", `${drain} needs restartPolicy Never or OnFailure in the manifest`];
    if (update === "hand-over") yield ["update", "two pods cannot have one name, so kube cannot hand over"];
  }
  for (const field of ["env", "files"] as const) {
    const [key] =
      Object.entries(workload[field] ?? {}).find(([key, value]) => isRecord(value) && key.includes(",")) ?? [];
    if (key) yield [field, `podman cannot put a secret at ${key}, because that contains a comma`];
  }
  if (workload.handOverTimeout && update !== "hand-over") yield ["handOverTimeout", "needs update: hand-over"];
  const networks = Object.entries(workload.networks ?? {});
  for (const [name, network] of networks.filter(([name]) => networkModes.includes(name))) {
    if (networks.length > 1 || network?.aliases?.length)
      yield ["networks", `${name} cannot be combined with aliases or another network`];
  }
}

export const Workload = Fields.superRefine((workload, context) => {
  if (context.issues.length > 0) return;
  const oversized = findOversizedArgument(workload);
  if (oversized) context.addIssue({ code: "custom", message: oversizedArgumentMessage, path: oversized });
  for (const [field, message] of mismatches(workload)) context.addIssue({ code: "custom", message, path: [field] });
});
