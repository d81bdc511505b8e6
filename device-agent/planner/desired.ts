import { parsePodmanArgs } from "../../core/model/podman-args.ts";
import { type HostPorts, hostPortsOf, portsOverlap } from "../../core/model/ports.ts";
import type { WireWorkload } from "../../core/protocol/messages.ts";
import { Inputs, Settings } from "../../core/target/spec.ts";
import type { Claims } from "./container.ts";

export type Spec = { hash: string; inputs: Inputs; settings: Settings; claims: Claims };

/** A workload of the target. One that `lacks` features is beyond this agent, which then keeps what it runs. */
export type Desired = Spec | { hash: string; lacks: string[] };

const features = new Set([...Object.keys(Inputs.shape), ...Object.keys(Settings.shape)]);

function boundBy(mapping: string): HostPorts[] {
  try {
    const ports = hostPortsOf(mapping);
    return ports ? [ports] : [];
  } catch {
    // It came from podmanArgs, on which podman has the last word.
    return [];
  }
}

function claimsOf(device: string, workload: string, { ports = [], podmanArgs = [] }: Inputs): Claims {
  const options = parsePodmanArgs(podmanArgs);
  const valuesOf = (option: string): string[] => options.flatMap(({ name, value }) => (name === option && value) || []);
  return {
    name: valuesOf("name").at(-1) ?? `drover.${device}.${workload}`,
    ports: [...ports, ...valuesOf("publish").flatMap((list) => list.split(","))].flatMap(boundBy),
  };
}

export function desiredOf(device: string, { name, hash, needs, ...wire }: WireWorkload): Desired {
  const lacks = needs.filter((feature) => !features.has(feature));
  if (lacks.length > 0) return { hash, lacks };
  const inputs = Inputs.safeParse(wire.inputs);
  const settings = Settings.safeParse(wire.settings);
  if (inputs.success && settings.success) {
    return { hash, inputs: inputs.data, settings: settings.data, claims: claimsOf(device, name, inputs.data) };
  }
  // A known field with a value of a later release.
  const issues = [...(inputs.error?.issues ?? []), ...(settings.error?.issues ?? [])];
  return { hash, lacks: issues.map(({ path }) => path.join(".")) };
}

export function specOf(desired: Desired | undefined): Spec | undefined {
  return desired && "inputs" in desired ? desired : undefined;
}

export function clash(a: Claims, b: Claims): boolean {
  return a.name === b.name || a.ports.some((ours) => b.ports.some((theirs) => portsOverlap(ours, theirs)));
}
