import { ValidationError } from "../../util/errors.ts";

/** A range of host ports that a container binds. An empty address means all addresses. */
export type HostPorts = { address: string; first: number; last: number; protocol: string };

const mapping = /^(?:(?:(\[[\da-f:.]+\]|\d+\.\d+\.\d+\.\d+):)?(\d+(?:-\d+)?)?:)?(\d+(?:-\d+)?)(?:\/(tcp|udp|sctp))?$/i;

function portRange(text: string): { first: number; last: number } {
  const [first = 0, last = first] = text.split("-").map(Number);
  if (first < 1 || last > 65_535 || last < first)
    throw new ValidationError(`${text} is not a port or range within 1-65535`);
  return { first, last };
}

/** Parses `[[address:]host:]container[/protocol]`. Returns undefined if the mapping leaves the host port to podman. */
export function parseHostPorts(text: string): HostPorts | undefined {
  const match = mapping.exec(text);
  if (!match)
    throw new ValidationError(`${JSON.stringify(text)} is not a port mapping such as 8080:80 or 127.0.0.1:53:53/udp`);
  const [, address = "", host, container = "", protocol = "tcp"] = match;
  const inside = portRange(container);
  if (host === undefined) return undefined;
  const outside = portRange(host);
  if (outside.last - outside.first !== inside.last - inside.first) {
    throw new ValidationError(`the two port ranges of ${text} differ in length`);
  }
  return {
    address: address === "0.0.0.0" ? "" : address.replace(/[[\]]/g, ""),
    ...outside,
    protocol: protocol.toLowerCase(),
  };
}

export function portsOverlap(a: HostPorts, b: HostPorts): boolean {
  const sameAddress = a.address === b.address || a.address === "" || b.address === "";
  return sameAddress && a.protocol === b.protocol && a.first <= b.last && b.first <= a.last;
}
