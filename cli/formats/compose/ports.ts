import { type SourceLocation, warnUnsupportedKeys } from "../format.ts";
import type { Service } from "./schema.ts";

type Port = NonNullable<Service["ports"]>[number];

function toShortSyntax({ short, target, published = "", host_ip: address, protocol }: Port): string {
  if (short !== undefined) return short;
  const host = address ? `${address}:${published}:` : published && `${published}:`;
  return `${host}${target}${protocol ? `/${protocol}` : ""}`;
}

/** Rewrites the forms that Compose accepts and podman does not. */
function toPodmanSyntax(mapping: string, location: SourceLocation): string {
  const parts = mapping.split(":");
  const [container = "", written = ""] = [parts.pop(), parts.pop()];
  const address = parts.join(":").replace(/^(?!\[).*:.*/, "[$&]");
  let host = written === "0" ? "" : written;
  if (host.includes("-") && !container.includes("-")) {
    location.warn("publishes on the first port of the range, where Docker would pick any that is free");
    host = host.replace(/-.*/, "");
  }
  return address ? `${address}:${host}:${container}` : host ? `${host}:${container}` : container;
}

export function translatePorts({ ports }: Service, balena: boolean, location: SourceLocation): string[] {
  return (ports ?? []).map((port, i) => {
    const at = location.at("ports", i);
    warnUnsupportedKeys(
      port,
      ["short", "target", "published", "host_ip", "protocol", "name", "app_protocol", "mode"],
      at,
    );
    const { short } = port;
    if (balena && short !== undefined && !short.includes(":")) return `${short.split("/")[0]}:${short}`;
    return toPodmanSyntax(toShortSyntax(port), at);
  });
}
