import { parseHostPorts, portsOverlap } from "../documents/workload/ports.ts";
import type { Target } from "../target/target.ts";

export function portClashes({ placements }: Target): string[] {
  const bound = placements.flatMap(({ name, resolved: { inputs } }) =>
    ("ports" in inputs ? (inputs.ports ?? []) : []).flatMap((mapping) => {
      const ports = parseHostPorts(mapping);
      return ports ? { name, ports } : [];
    }),
  );
  return bound.flatMap((one, i) =>
    bound
      .slice(i + 1)
      .filter((other) => other.name !== one.name && portsOverlap(one.ports, other.ports))
      .map(
        (other) => `${one.name} and ${other.name} both need host port ${Math.max(one.ports.first, other.ports.first)}`,
      ),
  );
}
