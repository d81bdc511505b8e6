/**
 * Frees port 53 for a workload that publishes it, such as a DNS server.
 *
 * Podman resolves the names on its networks with aardvark-dns, which listens on port 53 of each network's gateway. It can
 * listen on another port, to which the firewall then redirects the containers' queries. The agent moves it there when a
 * workload first needs port 53, and leaves it there.
 */

import { readFile, rm } from "node:fs/promises";
import { execa } from "execa";
import pLimit from "p-limit";
import type { HostPorts } from "../../core/documents/workload/ports.ts";
import type { Inputs } from "../../core/protocol/workload-spec.ts";
import type { Stored } from "../state/stored.ts";
import { podman, startDeadline } from "./cli.ts";
import type { Ledger } from "./gc/ledger.ts";
import { listGateways } from "./networks.ts";
import { isRootless } from "./rootless.ts";

const otherPort = "1153";
const pidFile = "/run/containers/networks/aardvark-dns/aardvark.pid";

const takesDnsPort = ({ address, first, last }: HostPorts): boolean => address === "" && first <= 53 && last >= 53;

async function findResolver(): Promise<{ pid: number; port: string } | undefined> {
  const pid = Number(await readFile(pidFile, "utf8").catch(() => ""));
  const words = (await readFile(`/proc/${pid}/cmdline`, "utf8").catch(() => "")).split("\0");
  return words[0]?.endsWith("aardvark-dns") ? { pid, port: words[words.indexOf("-p") + 1] ?? "" } : undefined;
}

export class DnsPort {
  readonly #oneAtATime = pLimit(1);

  constructor(private readonly ledger: Stored<Ledger>) {
    this.#tellPodman();
  }

  /** Podman passes its environment on to netavark, which starts the resolver and writes the firewall rules. */
  #tellPodman(): void {
    if (this.ledger.value.hasMovedDns) process.env.NETAVARK_DNS_PORT = otherPort;
  }

  /** A rootless podman has its resolver in a network namespace of its own, where it is in nobody's way. */
  async beforeStart(ports: readonly HostPorts[]): Promise<void> {
    const { ledger } = this;
    if (ports.some(takesDnsPort) && !isRootless()) await ledger.set({ ...ledger.value, hasMovedDns: true });
    this.#tellPodman();
    if (!ledger.value.hasMovedDns) return;
    await this.#oneAtATime(async () => {
      const resolver = await findResolver();
      if (resolver?.port !== "53") return;
      process.kill(resolver.pid);
      await rm(pidFile, { force: true });
      // This starts the resolver again and adds the rules. The containers keep running, and keep their addresses.
      await podman(["network", "reload", "--all"], startDeadline);
    });
  }

  /**
   * Netavark 1.4 appends a network's redirect behind the rule of the published port, which then takes the queries. Later
   * versions put it first, or use nftables, in which case there is no such rule to move.
   */
  async afterStart(inputs: Inputs): Promise<void> {
    const resolver = this.ledger.value.hasMovedDns && (await findResolver());
    if (!resolver) return;
    for (const gateway of await listGateways(inputs)) {
      const rule = `NETAVARK-HOSTPORT-DNAT -d ${gateway} -p udp --dport 53 -j DNAT --to-destination ${gateway}:${resolver.port}`;
      const iptables = (action: string): Promise<{ failed: boolean }> =>
        execa("iptables", ["--wait", "--table", "nat", action, ...rule.split(" ")], { reject: false, timeout: 10_000 });
      await this.#oneAtATime(async () => (await iptables("--delete")).failed || iptables("--insert"));
    }
  }
}
