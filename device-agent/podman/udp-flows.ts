import { execa } from "execa";
import type { HostPorts } from "../../core/documents/workload/ports.ts";

/** Each port takes one process, so a wide range is not flushed to its end. */
const maxPorts = 64;

/**
 * Makes Linux forget where it has been sending the packets for these ports. A sender with a fixed source port would
 * otherwise keep its flow alive, and never reach the new container.
 */
export async function flushUdpFlows(ports: readonly HostPorts[]): Promise<void> {
  const udp = ports
    .filter(({ protocol }) => protocol === "udp")
    .flatMap(({ first, last }) => Array.from({ length: Math.min(last - first + 1, maxPorts) }, (_, i) => first + i));
  for (const port of [...new Set(udp)].slice(0, maxPorts)) {
    const args = ["--delete", "--proto", "udp", "--orig-port-dst", String(port)];
    await execa("conntrack", args, { reject: false, stdio: "ignore", timeout: 10_000 });
  }
}
