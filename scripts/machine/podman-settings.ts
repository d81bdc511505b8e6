import { writeFile } from "node:fs/promises";
import { execa } from "execa";
import { ValidationError } from "../../core/util/errors.ts";
import { extractErrorMessage } from "../../device-agent/podman/cli.ts";
import { findProgram } from "./packages.ts";

/** The tables of a containers.conf. */
export type PodmanSettings = Record<string, Record<string, unknown>>;

export function mergeSettings(...all: PodmanSettings[]): PodmanSettings {
  const merged: PodmanSettings = {};
  for (const [table, values] of all.flatMap(Object.entries)) merged[table] = { ...merged[table], ...values };
  return merged;
}

/** JSON's strings, numbers and lists are also TOML's. */
export function toToml(settings: PodmanSettings): string {
  const tables = Object.entries(settings).map(([table, values]) => [
    `[${table}]`,
    ...Object.entries(values).map(([key, value]) => `${key} = ${JSON.stringify(value)}`),
  ]);
  return `${tables.flat().join("\n")}\n`;
}

/** For machines that are themselves sandboxed: hard limits under podman's defaults, and cgroups that crun refuses. */
function adaptations(): PodmanSettings[] {
  const limits = { containers: { default_ulimits: ["nofile=4096:4096", "nproc=4096:4096"] } };
  const runc = mergeSettings(limits, { engine: { runtime: "runc" } });
  const cgroupfs = mergeSettings(runc, { engine: { cgroup_manager: "cgroupfs", events_logger: "file" } });
  return findProgram("runc") ? [limits, runc, cgroupfs] : [limits];
}

/**
 * Finds what podman needs to start a container of `image` here. Gives nothing if it works as it is; otherwise the
 * settings, which it also leaves in `file` for CONTAINERS_CONF to name.
 */
export async function adaptPodman(
  image: string,
  file: string,
  flags: string[] = [],
): Promise<PodmanSettings | undefined> {
  const start = (env: Record<string, string>): Promise<{ failed: boolean; stderr: string }> =>
    execa("podman", [...flags, "run", "--rm", "--pull=never", image, "true"], { env, reject: false, timeout: 60_000 });
  const plain = await start({});
  if (!plain.failed) return undefined;
  for (const settings of adaptations()) {
    await writeFile(file, toToml(settings));
    if (!(await start({ CONTAINERS_CONF: file })).failed) return settings;
  }
  throw new ValidationError(`podman cannot start a container on this machine: ${extractErrorMessage(plain.stderr)}`);
}
