import { escapeTemplate } from "../../../core/documents/workload/template.ts";
import { mapValues, withoutEmpty } from "../../../core/util/records.ts";
import { hasHostPath, qualifyImage } from "../docker.ts";
import { type SourceLocation, warnUnknownKeys } from "../format.ts";
import { Container } from "./schema.ts";

export const needsPrivilege = ({ privileged, network }: Container): boolean =>
  privileged === true || network === "host";

function translatePorts({ ports, specific_ports, ephemeral_ports }: Container): string[] {
  const fixed = [...ports, ...specific_ports].map(({ HostPort, HostIP }) => {
    // Horizon also accepts `8080/tcp:80/tcp`, and a single port that is used for both the host and the container.
    const [outside = "", inside = outside] = HostPort.split(":");
    return `${HostIP && HostIP !== "0.0.0.0" ? `${HostIP}:` : ""}${outside.split("/")[0]}:${inside}`;
  });
  return [
    ...fixed,
    ...ephemeral_ports.map((port) => `${port.localhost_only ? "127.0.0.1::" : ""}${port.port_and_protocol}`),
  ];
}

/** Returns the workload fields that depend only on the container, and not on its service or policies. */
export function containerFields(container: Container, location: SourceLocation): { env: Record<string, string> } {
  const {
    cap_add,
    devices,
    security_opt,
    tmpfs = {},
    sysctls = {},
    pid,
    ipc,
    max_memory_mb: memory,
    max_cpus: cpus,
  } = container;
  warnUnknownKeys(container, Object.keys(Container.shape), location, "the container runs without it");
  const options = {
    "cap-add": cap_add,
    device: devices,
    "security-opt": security_opt,
    tmpfs: Object.entries(tmpfs).map((pair) => pair.filter(Boolean).join(":")),
    sysctl: Object.entries(sysctls).map((pair) => pair.join("=")),
    pid: pid ? [pid] : [],
    ipc: ipc ? [ipc] : [],
  };
  const valued = Object.entries(options).flatMap(([flag, values]) => values.map((value) => `--${flag}=${value}`));
  const env = Object.fromEntries(
    container.environment.map((pair) => [pair.split("=", 1)[0] ?? "", pair.replace(/^[^=]*=?/, "")]),
  );
  const fields = withoutEmpty({
    image: qualifyImage(container.image),
    command: container.command.map(escapeTemplate),
    entrypoint: container.entrypoint.map(escapeTemplate),
    user: container.user,
    ports: translatePorts(container),
    volumes: container.binds,
    createHostPaths: hasHostPath(container.binds),
    limits: withoutEmpty({ memory: memory ? `${memory}m` : undefined, cpus }),
    restart: "always",
    podmanArgs: [...(container.privileged ? ["--privileged"] : []), ...valued],
  });
  return { ...fields, env: mapValues(env, escapeTemplate) };
}
