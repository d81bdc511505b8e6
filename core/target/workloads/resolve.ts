import { parseRegistryHost, type SecretUse, secretPrefix } from "../../documents/workload/secrets.ts";
import { renderTemplate } from "../../documents/workload/template.ts";
import { checkImage, type Env, type Workload } from "../../documents/workload/workload.ts";
import { type Inputs, listImages, listSecretUses, type WorkloadSettings } from "../../protocol/workload-spec.ts";
import { digestValue } from "../../util/digest.ts";
import { ValidationError } from "../../util/errors.ts";
import { byteLength, limits } from "../../util/limits.ts";
import { mapValues, memoize } from "../../util/records.ts";
import { checkArgument } from "../../validation/scalars.ts";
import type { DrainOverride } from "./drain-overrides.ts";
import { normalizeInputs, normalizeSettings } from "./normalize.ts";

export type Resolved = {
  inputs: Inputs;
  settings: WorkloadSettings;
  /** The input hash: a container is replaced when this changes, and only then. */
  hash: string;
  settingsHash: string;
  /** What each template reference stood for. With the deployment and `env`, it gives this again. */
  values: Record<string, string>;
  /** The device's own variables for this workload. */
  env?: Env;
  /** What a drain rule said of it. */
  drainOverride?: DrainOverride;
  /** These three follow from the rest, and are asked for once for each device. */
  bytes: number;
  secrets: readonly SecretUse[];
  registries: readonly string[];
};

export class MissingSecretError extends ValidationError {}

export type LookUp = (reference: string) => string | undefined;

/** What a workload has resolved to lately, by the values of its template references. Most devices share theirs. */
const remembered = new WeakMap<Workload, { references: string[]; results: Map<string | undefined, Resolved> }>();
const mostRemembered = 2000;

const ownSettings = memoize((workload: Workload) => {
  const settings = normalizeSettings(workload);
  return { settings, settingsHash: digestValue(settings) };
});

export function withDrainOverride(
  resolved: Resolved,
  workload: Workload,
  drainOverride: DrainOverride | undefined,
): Resolved {
  if (!drainOverride) return resolved;
  const settings = normalizeSettings({ ...workload, ...drainOverride });
  return { ...resolved, settings, settingsHash: digestValue(settings), drainOverride };
}

function resolveAnew(workload: Workload, env: Env | undefined, lookUp: LookUp): Resolved {
  const values: Record<string, string> = {};
  let substituted = 0;
  const substitute = (reference: string): string => {
    const value = lookUp(reference);
    if (value === undefined) throw new ValidationError(`the device has no value for \${{ ${reference} }}`);
    substituted += value.length;
    if (substituted > limits.targetBytes)
      throw new ValidationError("its templates grow past the limit of 1 MiB of target");
    values[reference] = value;
    return value;
  };
  const render = (field: string, text: string, prefix = ""): string => {
    const rendered = renderTemplate(text, substitute);
    try {
      checkArgument(prefix + rendered);
    } catch (error) {
      throw new ValidationError(`${field} ${(error as ValidationError).message}`);
    }
    return rendered;
  };

  const versionOf = (use: { secret: string }): SecretUse => {
    const secret = renderTemplate(use.secret, substitute);
    const version = lookUp(secretPrefix + secret);
    if (version === undefined) throw new MissingSecretError(`the secret ${secret} is not set`);
    values[secretPrefix + secret] = version;
    return { secret, version };
  };

  const inputs = normalizeInputs({
    ...workload,
    image: workload.image && render("image", workload.image),
    files: mapValues(workload.files ?? {}, (text) =>
      typeof text === "string" ? renderTemplate(text, substitute) : versionOf(text),
    ),
    command: workload.command?.map((word) => render("command", word)),
    entrypoint: workload.entrypoint?.map((word) => render("entrypoint", word)),
    env: mapValues({ ...workload.env, ...env }, (value, key) =>
      typeof value === "string" ? render(`env.${key}`, value, `${key}=`) : versionOf(value),
    ),
  });
  if ("image" in inputs) checkImage(inputs.image);
  else if (env) throw new ValidationError("the device sets variables for it, and a kube workload takes none");
  const { settings, settingsHash } = ownSettings(workload);
  const bytes = byteLength(JSON.stringify([inputs, settings]));
  const [secrets, registries] = [listSecretUses(inputs), listImages(inputs).map(parseRegistryHost)];
  return { inputs, settings, hash: digestValue(inputs), settingsHash, values, env, bytes, secrets, registries };
}

function keyBy(references: readonly string[], lookUp: LookUp): string | undefined {
  if (references.length > 1) return JSON.stringify(references.map(lookUp));
  return references[0] && lookUp(references[0]);
}

/** Throws a Refusal if the workload cannot be resolved for this device. */
export function resolveWorkload(workload: Workload, env: Env | undefined, lookUp: LookUp): Resolved {
  if (env) return resolveAnew(workload, env, lookUp);
  let memo = remembered.get(workload);
  const known = memo?.results.get(keyBy(memo.references, lookUp));
  if (known) return known;

  const resolved = resolveAnew(workload, env, lookUp);
  const references = Object.keys(resolved.values);
  // A secret's name can be a template, so even which references there are may differ between devices.
  if (!memo || memo.results.size >= mostRemembered || String(memo.references) !== String(references)) {
    memo = { references, results: new Map() };
    remembered.set(workload, memo);
  }
  if (resolved.bytes <= 10_000 || references.length === 0) memo.results.set(keyBy(references, lookUp), resolved);
  return resolved;
}
