type Dependent = { dependsOn?: Readonly<Record<string, unknown>> };

/** Returns one dependency cycle among these workloads as `[a, b, a]`, or undefined if there is none. */
export function findCycle(workloads: ReadonlyMap<string, Dependent>): string[] | undefined {
  const cleared = new Set<string>();
  const visit = (name: string, path: string[]): string[] | undefined => {
    if (cleared.has(name)) return undefined;
    if (path.includes(name)) return [...path.slice(path.indexOf(name)), name];
    for (const dependency of Object.keys(workloads.get(name)?.dependsOn ?? {})) {
      const cycle = visit(dependency, [...path, name]);
      if (cycle) return cycle;
    }
    cleared.add(name);
    return undefined;
  };
  for (const name of workloads.keys()) {
    const cycle = visit(name, []);
    if (cycle) return cycle;
  }
  return undefined;
}

export function describeCycle(cycle: readonly string[]): string {
  return `dependency cycle: ${cycle.join(" → ")}`;
}
