import { networkModes } from "../../core/documents/workload/policies.ts";
import type { Inputs } from "../../core/protocol/workload-spec.ts";
import type { Stored } from "../state/stored.ts";
import { toPodmanError, tryPodman } from "./cli.ts";
import type { Ledger } from "./gc/ledger.ts";
import { labels } from "./labels.ts";

/** On each of its networks, a workload can be reached by its name and by its aliases. */
export function networkOptions(workload: string, { networks = {} }: Inputs): string[] {
  return Object.entries(networks).map(([name, aliases]) => {
    const names = [...new Set([workload, ...aliases])].map((alias) => `alias=${alias}`);
    return `--network=${name}${networkModes.includes(name) ? "" : `:${names.join(",")}`}`;
  });
}

/** A network that already exists is used as it is, and is not added to the ledger, so the agent never removes it. */
export async function ensureNetworks(device: string, { networks = {} }: Inputs, ledger: Stored<Ledger>): Promise<void> {
  for (const name of Object.keys(networks).filter((network) => !networkModes.includes(network))) {
    if ((await tryPodman(["network", "exists", name])).exitCode === 0) continue;
    await ledger.set({ ...ledger.value, networks: [...new Set([...ledger.value.networks, name])] });
    const result = await tryPodman(["network", "create", `--label=${labels.device}=${device}`, name]);
    // Another workload may have just created it.
    if (result.exitCode !== 0 && !result.stderr.includes("already")) throw toPodmanError(result);
  }
}
