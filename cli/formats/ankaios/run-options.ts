import * as z from "zod";
import { parsePodmanArgs } from "../../../core/documents/workload/podman-args.ts";
import { escapeTemplate } from "../../../core/documents/workload/template.ts";
import { Workload } from "../../../core/documents/workload/workload.ts";
import { decode } from "../../../core/util/json.ts";
import { withoutEmpty } from "../../../core/util/records.ts";

type Fields = Pick<Workload, "entrypoint" | "env" | "ports" | "volumes" | "restart" | "podmanArgs">;

/** Options that are dropped because the agent controls this behavior, with the explanation for the warning. */
const dropped = new Map([
  ["detach", undefined],
  ["rm", "the exited container is kept, so that its state and logs can be read"],
  ["rmi", "the exited container and its image are kept"],
  ["replace", "the agent replaces only containers that it created"],
  ["pull", "an image is pulled only if the device does not have it"],
]);

/** Converts `podman run` options to workload fields where possible, so that `plan` can name the field that changed. */
export function translateOptions(words: readonly string[]): { fields: Fields; warnings: string[] } {
  const fields: Fields = {};
  const env = new Map<string, string>();
  const [ports, volumes, podmanArgs, warnings]: [string[], string[], string[], string[]] = [[], [], [], []];

  for (const { name, value = "", words: spelled } of parsePodmanArgs(words)) {
    const [, variable, content] = /^([^\s=]+)=(.*)$/s.exec(value) ?? [];
    if (dropped.has(name)) {
      if (dropped.get(name)) warnings.push(`${spelled[0]} is ignored: ${dropped.get(name)}`);
    } else if (name === "restart") fields.restart = value === "never" ? "no" : value;
    else if (name === "entrypoint")
      fields.entrypoint = (decode(z.array(z.string()), value) ?? [value]).map(escapeTemplate);
    else if (name === "env" && variable && variable !== "__proto__") env.set(variable, escapeTemplate(content ?? ""));
    else if (name === "publish" && Workload.shape.ports.safeParse([value]).success) ports.push(value);
    else if (name === "volume" && Workload.shape.volumes.safeParse([value]).success) volumes.push(value);
    else podmanArgs.push(...spelled);
  }
  return { fields: withoutEmpty({ ...fields, env: Object.fromEntries(env), ports, volumes, podmanArgs }), warnings };
}
