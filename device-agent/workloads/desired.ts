import { containersOf, listPodTemplates } from "../../core/documents/workload/pod.ts";
import { parsePodmanArgs } from "../../core/documents/workload/podman-args.ts";
import { type HostPorts, parseHostPorts, portsOverlap } from "../../core/documents/workload/ports.ts";
import { parseRegistryHost } from "../../core/documents/workload/secrets.ts";
import { OperatorOverride } from "../../core/protocol/overrides.ts";
import type { WireWorkload } from "../../core/protocol/spec.ts";
import {
  ContainerInputs,
  type Inputs,
  KubeInputs,
  listImages,
  WorkloadSettings,
} from "../../core/protocol/workload-spec.ts";
import type { Claims } from "./container.ts";

export type WorkloadSpec = {
  hash: string;
  inputs: Inputs;
  settings: WorkloadSettings;
  override: OperatorOverride;
  deployment: string | undefined;
  claims: Claims;
  images: string[];
  /** Marks of the logins for its images' registries, by registry. */
  logins: Record<string, string>;
};

/** A workload of the target. One that `lacks` features is beyond this agent, which then keeps what it runs. */
export type Desired = WorkloadSpec | { hash: string; lacks: string[] };

const features = new Set(
  [ContainerInputs, KubeInputs, WorkloadSettings, OperatorOverride].flatMap(({ shape }) => Object.keys(shape)),
)
  .add("secrets")
  .add("remote");

function boundBy(mapping: string): HostPorts[] {
  try {
    const ports = parseHostPorts(mapping);
    return ports ? [ports] : [];
  } catch {
    // It came from podmanArgs or a kube manifest, on which podman has the last word.
    return [];
  }
}

function claimsOf(fallbackName: string, inputs: Inputs): Claims {
  if ("kube" in inputs) {
    const containers = listPodTemplates(inputs.kube).flatMap(containersOf);
    const ports = containers.flatMap(({ ports }) => ports ?? []);
    const mappings = ports.map((port) => `${port?.hostPort}:1/${port?.protocol ?? "tcp"}`);
    return { name: kubeName(inputs), ports: mappings.flatMap(boundBy) };
  }
  const options = parsePodmanArgs(inputs.podmanArgs ?? []);
  const valuesOf = (option: string): string[] => options.flatMap(({ name, value }) => (name === option && value) || []);
  const mappings = [...(inputs.ports ?? []), ...valuesOf("publish").flatMap((list) => list.split(","))];
  return { name: valuesOf("name").at(-1) ?? fallbackName, ports: mappings.flatMap(boundBy) };
}

/** Stands for the names of its pods, which podman derives from the manifest's. */
export function kubeName({ kube }: KubeInputs): string {
  return `kube/${kube.find((document) => listPodTemplates([document]).length > 0)?.metadata.name}`;
}

export function parseDesired(
  device: string,
  { name, hash, needs, deployment, ...wire }: WireWorkload,
  known: Readonly<Record<string, string>> = {},
): Desired {
  const lacks = needs.filter((feature) => !features.has(feature));
  if (lacks.length > 0) return { hash, lacks };
  const inputs = (needs.includes("kube") ? KubeInputs : ContainerInputs).safeParse(wire.inputs);
  const settings = WorkloadSettings.safeParse(wire.settings);
  const override = OperatorOverride.safeParse(wire.override ?? {});
  if (inputs.success && settings.success && override.success) {
    const parsed = { inputs: inputs.data, settings: settings.data, override: override.data };
    const images = listImages(inputs.data);
    const logins = Object.fromEntries(
      Object.entries(known).filter(([host]) => images.map(parseRegistryHost).includes(host)),
    );
    return { hash, deployment, ...parsed, images, logins, claims: claimsOf(`drover.${device}.${name}`, inputs.data) };
  }
  // A known field with a value of a later release.
  const issues = [inputs, settings, override].flatMap(({ error }) => error?.issues ?? []);
  return { hash, lacks: issues.map(({ path }) => path.join(".")) };
}

export function asSupported(desired: Desired | undefined): WorkloadSpec | undefined {
  return desired && "inputs" in desired ? desired : undefined;
}

export type Healthcheck = NonNullable<ContainerInputs["healthcheck"]>;

/** Of a container with this hash. The checks of an outdated one are no longer known. */
export function getHealthcheck(desired: Desired | undefined, hash: string | undefined): Healthcheck | undefined {
  const spec = asSupported(desired);
  return spec && spec.hash === hash && "image" in spec.inputs ? spec.inputs.healthcheck : undefined;
}

export function sharePort(a: Claims, b: Claims): boolean {
  return a.ports.some((ours) => b.ports.some((theirs) => portsOverlap(ours, theirs)));
}

export function clash(a: Claims, b: Claims): boolean {
  return a.name === b.name || sharePort(a, b);
}
