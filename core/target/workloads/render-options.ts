/** Renders the templates in the fields that become podman's options, and validates the results. */

import { checkDevice, checkVolume } from "../../documents/workload/mounts.ts";
import { checkPodmanArgs, parsePodmanArgs } from "../../documents/workload/podman-args.ts";
import { parseHostPorts } from "../../documents/workload/ports.ts";
import { hasTemplate, renderTemplate, type Substitute } from "../../documents/workload/template.ts";
import { parseCpus, type Workload } from "../../documents/workload/workload.ts";
import { ValidationError } from "../../util/errors.ts";
import { checkArgument } from "../../validation/scalars.ts";
import { parseSize } from "../../validation/units.ts";

type Options = Pick<Workload, "ports" | "volumes" | "devices" | "limits" | "podmanArgs">;

function inField<T>(field: string, render: () => T): T {
  try {
    return render();
  } catch (cause) {
    if (!(cause instanceof ValidationError)) throw cause;
    throw new ValidationError(`${field}: ${cause.message}`, { cause });
  }
}

function renderPodmanArgs(args: readonly string[], substitute: Substitute): string[] {
  const render = (using: Substitute): string[] =>
    args.map((word) => (hasTemplate(word) ? renderTemplate(word, using) : word));
  const names = (words: string[]): string => String(parsePodmanArgs(words).map(({ name }) => name));
  const rendered = render(substitute);
  rendered.forEach(checkArgument);
  if (names(rendered) !== names(render(() => "x")))
    throw new ValidationError("a template may give the value of an option, but not the option itself");
  checkPodmanArgs(rendered);
  return rendered;
}

export function renderOptions(
  { ports, volumes, devices, limits, podmanArgs }: Options,
  substitute: Substitute,
): Options {
  // A separator in a value would turn one part of a mapping into several.
  const onePart: Substitute = (reference, fallback) => {
    const value = substitute(reference, fallback);
    if (/[:,]/.test(value)) throw new ValidationError(`the value of ${reference} may not contain ":" or ","`);
    return value;
  };
  const render = (field: string, text: string, check: (rendered: string) => unknown): string => {
    if (!hasTemplate(text)) return text;
    return inField(field, () => {
      const rendered = renderTemplate(text, onePart);
      checkArgument(rendered);
      check(rendered);
      return rendered;
    });
  };
  return {
    ports: ports?.map((port) => render("ports", port, parseHostPorts)),
    volumes: volumes?.map((volume) => render("volumes", volume, checkVolume)),
    devices: devices?.map((device) => render("devices", device, checkDevice)),
    limits: limits && {
      memory: limits.memory && render("limits.memory", limits.memory, parseSize),
      cpus: typeof limits.cpus === "string" ? render("limits.cpus", limits.cpus, parseCpus) : limits.cpus,
    },
    podmanArgs: podmanArgs?.some(hasTemplate)
      ? inField("podmanArgs", () => renderPodmanArgs(podmanArgs, substitute))
      : podmanArgs,
  };
}
