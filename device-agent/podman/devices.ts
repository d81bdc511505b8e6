import { realpath, stat } from "node:fs/promises";
import { parseDeviceMapping } from "../../core/documents/workload/mounts.ts";
import { isRootless } from "./rootless.ts";

/** Linux splits the major number over two ranges of bits. */
const majorOf = (rdev: bigint): bigint => ((rdev >> 8n) & 0xfffn) | ((rdev >> 32n) & 0xfffff000n);

/**
 * Returns the options that give a container a device.
 *
 * Podman's `--device` resolves a link once, when it creates the container, and ignores the option in a privileged one.
 * A mount is resolved at each start, including podman's own restarts. The node may then have another minor number, so
 * the container is allowed every device of the same driver.
 */
export async function deviceOptions(text: string, isPrivileged: boolean): Promise<string[]> {
  const mapping = parseDeviceMapping(text);
  const node = mapping && (await stat(mapping.source, { bigint: true }).catch(() => undefined));
  if (!mapping || !(node?.isCharacterDevice() || node?.isBlockDevice())) return [`--device=${text}`];
  const { source, destination, permissions } = mapping;
  const isLink = (await realpath(source)) !== source;
  if (!isLink && !(isPrivileged && destination !== source)) return [`--device=${text}`];
  const rule = `${node.isBlockDevice() ? "b" : "c"} ${majorOf(node.rdev)}:* ${permissions}`;
  // A rootless container has no device cgroup, and gets what its user may open.
  const rules = isPrivileged || isRootless() ? [] : [`--device-cgroup-rule=${rule}`];
  return [`--volume=${source}:${destination}:dev`, ...rules];
}
