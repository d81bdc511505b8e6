import { type PodmanOption, parsePodmanArgs, valuesOf } from "../../core/documents/workload/podman-args.ts";
import type { ContainerInputs } from "../../core/protocol/workload-spec.ts";
import { mapValues } from "../../core/util/records.ts";
import type { ImageConfig } from "./image-config.ts";
import { isRootless } from "./rootless.ts";

/** Docker grants these by default. Podman does not, depending on its version and distribution. */
const capabilities = ["AUDIT_WRITE", "MKNOD", "NET_RAW", "SYS_CHROOT"];

/** Podman, unlike Docker, would also give an added capability to a user other than root. */
async function capabilityOptions(
  inputs: ContainerInputs,
  options: readonly PodmanOption[],
  readImage: () => Promise<ImageConfig>,
): Promise<string[]> {
  const dropped = valuesOf(options, "cap-drop").flatMap((list) => list.toUpperCase().replaceAll("CAP_", "").split(","));
  if (dropped.includes("ALL") || options.some(({ name }) => name === "privileged")) return [];
  const user = valuesOf(options, "user").at(-1) ?? inputs.user ?? (await readImage()).user;
  if (!/^(0|root)?(:|$)/.test(user)) return [];
  return capabilities.filter((name) => !dropped.includes(name)).map((name) => `--cap-add=${name}`);
}

/** These let any user bind a low port and send pings. They can be set only in a network namespace of the container's own. */
function sysctlOptions({ networks = {}, networkOf }: ContainerInputs, options: readonly PodmanOption[]): string[] {
  const isShared = "host" in networks || networkOf || valuesOf(options, "network", "net", "pod").length > 0;
  if (isShared) return [];
  const mapsEveryGroup = !isRootless() && valuesOf(options, "userns", "uidmap", "gidmap").length === 0;
  const ping = mapsEveryGroup ? ["--sysctl=net.ipv4.ping_group_range=0 2147483647"] : [];
  return ["--sysctl=net.ipv4.ip_unprivileged_port_start=0", ...ping];
}

/** Docker also resolves a container's host name, which podman does only from version 5. */
export function withHostnameAlias(
  networks: ContainerInputs["networks"],
  podmanArgs: readonly string[],
): ContainerInputs["networks"] {
  const hostnames = valuesOf(parsePodmanArgs(podmanArgs), "hostname").filter((name) => /^\w[\w.-]*$/.test(name));
  return networks && mapValues(networks, (aliases) => [...aliases, ...hostnames.slice(-1)]);
}

/** Returns the options that give a container Docker's defaults. The workload's own options follow, and override them. */
export async function dockerDefaultOptions(
  inputs: ContainerInputs,
  options: readonly PodmanOption[],
  readImage: () => Promise<ImageConfig>,
): Promise<string[]> {
  return [
    ...(await capabilityOptions(inputs, options, readImage)),
    ...sysctlOptions(inputs, options),
    "--systemd=false",
    // Podman allows 2,048 processes and threads. A rootless one may have no controller to set that with.
    ...(isRootless() ? [] : ["--pids-limit=-1"]),
  ];
}
