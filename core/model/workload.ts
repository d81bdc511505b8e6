import { split } from "shlex";
import * as z from "zod";
import { messageOf, Refusal } from "../errors.ts";
import { isRecord } from "../records.ts";
import { checkPodmanArgs } from "./podman-args.ts";
import { hostPortsOf } from "./ports.ts";
import { checkedBy, checkName, NotYet, parsedBy, Text } from "./scalars.ts";
import { refuseTemplate, renderTemplate, templateReferences } from "./template.ts";
import { parseDuration, parseSize } from "./units.ts";

export const defaultRestart = "unless-stopped";
export const defaultStopTimeout = 10;

const Template = Text.transform(checkedBy(templateReferences));
const Plain = Text.transform(checkedBy(refuseTemplate));

export function checkImage(image: string): void {
  if (!/^[\w[][\w.:/@+[\]-]*$/.test(image)) {
    throw new Refusal(`${JSON.stringify(image)} is not an image name such as docker.io/library/nginx:1.27`);
  }
}

/** A command in one string is split as a shell would split it, but never run by one. */
function splitCommand(command: unknown): unknown {
  if (typeof command !== "string") return command;
  try {
    return split(command.replace(/(?<!\$)\$\{\{\s*([^\s{}]+)\s*\}\}/g, (_, reference) => `\${{${reference}}}`));
  } catch (error) {
    throw new Refusal(`cannot be split into words: ${messageOf(error)}`);
  }
}

function checkVolume(volume: string): void {
  const parts = volume.split(":");
  const [source = "", destination = source] = parts;
  if (parts.length > 3 || !destination.startsWith("/")) {
    throw new Refusal(`${JSON.stringify(volume)} is not a volume such as data:/var/lib/data or /etc/app:/etc/app:ro`);
  }
  if (!/^(\/|[A-Za-z0-9][\w.-]*$)/.test(source)) {
    throw new Refusal(`${JSON.stringify(source)} is neither a volume's name nor an absolute path on the device`);
  }
}

function checkVariable(name: string): void {
  if (!/^[^\s=\0]+$/.test(name)) throw new Refusal(`${JSON.stringify(name)} is not a variable name`);
}

function refuseSecret(value: unknown): void {
  if (isRecord(value) && "secret" in value) throw new Refusal("secrets are not supported yet");
}

function checkDependency(name: string): void {
  if (name.includes("/")) throw new Refusal("a dependency on another device is not supported yet");
  checkName(name);
}

const Command = z.preprocess(parsedBy(splitCommand), z.array(Template));

export const Env = z.record(
  z.string().transform(checkedBy(checkVariable)),
  z.preprocess(checkedBy(refuseSecret), Template),
);
export type Env = z.infer<typeof Env>;

export const Condition = z.enum(["running", "succeeded", "failed"], {
  error: ({ input }) =>
    input === "healthy" ? '"healthy" is not supported yet' : "must be running, succeeded or failed",
});
export type Condition = z.infer<typeof Condition>;

const restartChoices = "must be no, always, unless-stopped, on-failure or on-failure:N";
export const Restart = z
  .string({ error: restartChoices })
  .regex(/^(no|always|unless-stopped|on-failure(:(0|[1-9]\d{0,8}))?)$/, restartChoices);

const Cpus = z.preprocess(
  (value) => (typeof value === "string" && /^[\d.]+$/.test(value) ? Number(value) : value),
  z.number().min(0).max(4096),
);

export const Workload = z.strictObject({
  image: Text.transform(checkedBy((image: string) => checkImage(renderTemplate(image, () => "x")))),
  command: Command.optional(),
  entrypoint: Command.optional(),
  user: Plain.optional(),
  workdir: Plain.refine((path) => path === "" || path.startsWith("/"), "must be an absolute path").optional(),
  env: Env.optional(),
  ports: z.array(Plain.transform(checkedBy(hostPortsOf))).optional(),
  volumes: z.array(Plain.transform(checkedBy(checkVolume))).optional(),
  limits: z.strictObject({ memory: Text.transform(checkedBy(parseSize)).optional(), cpus: Cpus.optional() }).optional(),
  restart: Restart.optional(),
  dependsOn: z.record(z.string().transform(checkedBy(checkDependency)), Condition).optional(),
  stopTimeout: Text.transform(checkedBy(parseDuration)).optional(),
  labels: z.record(z.string(), Text).optional(),
  podmanArgs: z.array(Plain).transform(checkedBy(checkPodmanArgs)).optional(),
  update: z.literal("pull-first", { error: "only pull-first, the default, is supported yet" }).optional(),
  files: NotYet,
  networks: NotYet,
  healthcheck: NotYet,
  drain: NotYet,
  stopOrder: NotYet,
  kube: NotYet,
});
export type Workload = z.infer<typeof Workload>;
