import type { NetworkOptions } from "../../../core/documents/workload/networks.ts";
import { own, withoutEmpty } from "../../../core/util/records.ts";
import { type SourceLocation, toDroverName, warnUnsupportedKeys } from "../format.ts";
import { type Project, resourceName } from "./project.ts";
import type { Service } from "./schema.ts";

/** Podman's names for the driver options that it has. */
const driverOptions: Record<string, string> = {
  "com.docker.network.driver.mtu": "mtu",
  parent: "parent",
  macvlan_mode: "mode",
  ipvlan_mode: "mode",
};

function translateOptions(key: string, { file, root }: Project): NetworkOptions {
  const declared = own(file.networks ?? {}, key);
  if (!declared || declared.external) return {};
  const location = root.at("networks", key);
  const { driver = "bridge", internal, enable_ipv6: ipv6, ipam, driver_opts: written } = declared;
  const known = [
    "name",
    "external",
    "labels",
    "attachable",
    "driver",
    "driver_opts",
    "internal",
    "enable_ipv6",
    "ipam",
  ];
  warnUnsupportedKeys(declared, known, location);
  warnUnsupportedKeys(written, Object.keys(driverOptions), location.at("driver_opts"), "podman has no such option");
  warnUnsupportedKeys(ipam, ["config", ...(ipam?.driver === "default" ? ["driver"] : [])], location.at("ipam"));
  const isOwnDriver = driver === "macvlan" || driver === "ipvlan";
  if (!isOwnDriver && driver !== "bridge")
    location.at("driver").warn("is ignored: the network is a bridge on each device");
  const subnets = (ipam?.config ?? []).flatMap((entry, i) => {
    const { subnet, gateway, ip_range: range } = entry;
    warnUnsupportedKeys(
      entry,
      subnet ? ["subnet", "gateway", "ip_range"] : [],
      location.at("ipam", "config", i),
      "podman picks the addresses",
    );
    return subnet ? withoutEmpty({ subnet, gateway, range }) : [];
  });
  const options = Object.entries(written ?? {}).flatMap(([name, value]) =>
    own(driverOptions, name) ? [[driverOptions[name], value]] : [],
  );
  return withoutEmpty({
    driver: isOwnDriver ? driver : undefined,
    internal: internal || undefined,
    ipv6: ipv6 || undefined,
    subnets,
    options: Object.fromEntries(options),
  });
}

/** Returns the service whose network this one shares. If that one shares another's, it returns the last in the chain. */
export function findNetworkOwner(service: Service, { file }: Project): string | undefined {
  const chain = new Set<string>();
  for (let current: Service | undefined = service; current; ) {
    const [, kind, name]: (string | undefined)[] = /^(service|container):(.+)$/.exec(current.network_mode ?? "") ?? [];
    const byContainer = (): string | undefined =>
      Object.keys(file.services).find((key) => file.services[key]?.container_name === name);
    const next: string | undefined = kind === "container" ? byContainer() : name;
    if (!next || chain.has(next)) break;
    chain.add(next);
    current = own(file.services, next);
  }
  return [...chain].at(-1);
}

/** Returns undefined for a service that shares the network of another container. */
export function translateNetworks(
  name: string,
  service: Service,
  project: Project,
  location: SourceLocation,
): object | undefined {
  const mode = service.network_mode;
  if (mode?.includes(":")) return undefined;
  if (mode && mode !== "default") return { [mode]: {} };
  const joined = Object.entries(service.networks ?? {});
  const linkedAs = Object.values(project.file.services).flatMap(({ links = [] }) =>
    links.flatMap((link) => (link.startsWith(`${name}:`) ? link.slice(name.length + 1) : [])),
  );
  const entries = (joined.length > 0 ? joined : [["default", null] as const]).map(([key, network]) => {
    warnUnsupportedKeys(network, ["aliases", "ipv4_address", "ipv6_address"], location.at("networks", key));
    const aliases = [name, ...linkedAs, ...(network?.aliases ?? [])];
    const addresses = [network?.ipv4_address, network?.ipv6_address].filter(Boolean);
    return [
      toDroverName(resourceName(project, "networks", key)),
      withoutEmpty({ aliases, addresses, ...translateOptions(key, project) }),
    ];
  });
  return Object.fromEntries(entries);
}
