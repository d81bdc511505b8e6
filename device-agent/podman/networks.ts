import { isIPv6 } from "node:net";
import pLimit, { type LimitFunction } from "p-limit";
import * as z from "zod";
import type { NetworkOptions } from "../../core/documents/workload/networks.ts";
import { networkModes } from "../../core/documents/workload/policies.ts";
import type { Inputs } from "../../core/protocol/workload-spec.ts";
import { digestValue } from "../../core/util/digest.ts";
import { omit, own, sortedUnique } from "../../core/util/records.ts";
import type { Stored } from "../state/stored.ts";
import type { WorkloadSpec } from "../workloads/desired.ts";
import { podman, toPodmanError, tryPodman } from "./cli.ts";
import type { Ledger } from "./gc/ledger.ts";
import { labels } from "./labels.ts";

/** On each of its networks, a workload can be reached by its name and by its aliases. */
export function networkOptions(workload: string, { networks = {}, addresses }: Inputs): string[] {
  return Object.entries(networks).map(([name, aliases]) => {
    const names = [...new Set([workload, ...aliases])].map((alias) => `alias=${alias}`);
    const fixed = (own(addresses, name) ?? []).map((address) => `${isIPv6(address) ? "ip6" : "ip"}=${address}`);
    return `--network=${name}${networkModes.includes(name) ? "" : `:${[...names, ...fixed].join(",")}`}`;
  });
}

const isNamed = (network: string): boolean => !networkModes.includes(network);

const Network = z.object({
  labels: z.record(z.string(), z.string()).nullish(),
  subnets: z.array(z.object({ gateway: z.string().optional() })).nullish(),
});

async function inspectNetwork(name: string): Promise<z.infer<typeof Network> | undefined> {
  const { exitCode, stdout } = await tryPodman(["network", "inspect", name]);
  return exitCode === 0 ? z.array(Network).parse(JSON.parse(stdout))[0] : undefined;
}

/** Returns the device's own address on each of the workload's networks. */
export async function listGateways({ networks = {} }: Pick<Inputs, "networks">): Promise<string[]> {
  const found = await Promise.all(Object.keys(networks).filter(isNamed).map(inspectNetwork));
  return found.flatMap((network) => network?.subnets?.flatMap(({ gateway }) => gateway ?? []) ?? []);
}

/** Returns the address at which a container reaches the device. Podman before 5.3 does not know `host-gateway`. */
export async function findHostAddress({ networks = {} }: Inputs): Promise<string | undefined> {
  if ("host" in networks) return "127.0.0.1";
  return (await listGateways({ networks: Object.keys(networks).some(isNamed) ? networks : { podman: [] } }))[0];
}

function createOptions(
  { driver, internal, ipv6, subnets = [], options }: NetworkOptions,
  isIsolated: boolean,
): string[] {
  const isolation = isIsolated && !driver ? { isolate: "true" } : {};
  // Podman pairs gateways and ranges with subnets by position, so the subnets that have them must come first.
  const ordered = subnets.toSorted((a, b) => Object.keys(b).length - Object.keys(a).length);
  return [
    driver && `--driver=${driver}`,
    internal && "--internal",
    ipv6 && "--ipv6",
    ...ordered.flatMap(({ subnet, gateway, range }) => [
      `--subnet=${subnet}`,
      gateway && `--gateway=${gateway}`,
      range && `--ip-range=${range}`,
    ]),
    ...Object.entries({ ...isolation, ...options }).map(([key, value]) => `--opt=${key}=${value}`),
  ].flatMap((word) => word || []);
}

const Member = z.object({
  Id: z.string(),
  NetworkSettings: z.object({
    Networks: z.record(z.string(), z.object({ Aliases: z.array(z.string()).nullish() })).nullish(),
  }),
});

async function listMembers(network: string): Promise<{ id: string; aliases: string[] }[]> {
  const ids = (await podman(["ps", "--all", "--quiet", `--filter=network=${network}`])).split("\n").filter(Boolean);
  if (ids.length === 0) return [];
  const members = z.array(Member).parse(JSON.parse(await podman(["container", "inspect", ...ids])));
  return members.map(({ Id, NetworkSettings }) => ({
    id: Id,
    aliases: own(NetworkSettings.Networks ?? {}, network)?.Aliases ?? [],
  }));
}

/**
 * Creates the networks that workloads need. A network that the agent did not create is used as it is.
 *
 * Podman cannot change a network, so the agent rebuilds one whose options have changed. It disconnects the containers
 * that are still on it, creates it anew and connects them again, which restarts none of them. The ledger lists them
 * meanwhile, so that the next attempt finishes a rebuild that was interrupted.
 */
export class Networks {
  /** Each network has a queue of its own, so that a podman call that hangs holds up no other network. */
  readonly #queues = new Map<string, LimitFunction>();

  constructor(
    private readonly device: string,
    private readonly ledger: Stored<Ledger>,
  ) {}

  /** Only a new container brings a network's options up to date, or two workloads could rebuild it at every restart. */
  async ensure(spec: WorkloadSpec, isNewContainer: boolean): Promise<void> {
    for (const name of Object.keys(spec.inputs.networks ?? {}).filter(isNamed)) {
      const queue = this.#queues.get(name) ?? pLimit(1);
      this.#queues.set(name, queue);
      await queue(() => this.#ensure(name, spec, isNewContainer));
    }
  }

  async #ensure(name: string, { inputs, settings, deployment = "" }: WorkloadSpec, mayRebuild: boolean): Promise<void> {
    const { ledger } = this;
    const options = own(inputs.networkOptions, name);
    const digest = options ? digestValue(options) : "";
    const existing = await inspectNetwork(name);
    const found = existing?.labels ?? {};
    // A workload without options may only be a guest on another deployment's network.
    const isOwner = options !== undefined || found[labels.deployment] === deployment;
    const isOutdated =
      mayRebuild && isOwner && found[labels.device] === this.device && (found[labels.options] ?? "") !== digest;
    if (isOutdated) await this.#remove(name);
    if (isOutdated || !existing) {
      await ledger.set({ ...ledger.value, networks: sortedUnique([...ledger.value.networks, name]) });
      const marks = { [labels.device]: this.device, [labels.deployment]: deployment, [labels.options]: digest };
      const flags = Object.entries(marks).map(([key, value]) => `--label=${key}=${value}`);
      const result = await tryPodman([
        "network",
        "create",
        ...flags,
        ...createOptions(options ?? {}, settings.dockerDefaults ?? false),
        name,
      ]);
      // The agent of another device may share this podman.
      if (result.exitCode !== 0 && !(await inspectNetwork(name))) throw toPodmanError(result);
    }
    await this.#reconnect(name);
  }

  async #remove(name: string): Promise<void> {
    const { ledger } = this;
    const members = await listMembers(name);
    const earlier = (own(ledger.value.reconnect, name) ?? []).filter(({ id }) => !members.some((one) => one.id === id));
    await ledger.set({ ...ledger.value, reconnect: { ...ledger.value.reconnect, [name]: [...earlier, ...members] } });
    await ledger.ensureWritten();
    for (const { id } of members) await tryPodman(["network", "disconnect", name, id]);
    await podman(["network", "rm", name]);
  }

  async #reconnect(name: string): Promise<void> {
    const { ledger } = this;
    const members = own(ledger.value.reconnect, name);
    if (!members) return;
    // This fails for a container that has been removed meanwhile, or is still connected.
    for (const { id, aliases } of members)
      await tryPodman(["network", "connect", ...aliases.map((alias) => `--alias=${alias}`), name, id]);
    await ledger.set({ ...ledger.value, reconnect: omit(ledger.value.reconnect ?? {}, [name]) });
  }
}
