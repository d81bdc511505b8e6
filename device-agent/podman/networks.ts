import { networkModes } from "../../core/documents/workload/policies.ts";
import type { Inputs } from "../../core/protocol/workload-spec.ts";
import type { Stored } from "../state/stored.ts";
import { toPodmanError, tryPodman } from "./cli.ts";
import type { Ledger } from "./gc/ledger.ts";
import { labels } from "./labels.ts";

/** On each of its networks a workload answers to its own name, and to its aliases. */
export function networkOptions(workload: string, { networks = {} }: Inputs): string[] {
  return Object.entries(networks).map(([name, aliases]) => {
    const names = [...new Set([workload, ...aliases])].map((alias) => `alias=${alias}`);
    return `--network=${name}${networkModes.includes(name) ? "" : `:${names.join(",")}`}`;
  });
}

/** One that exists is used as it is, and stays its maker's. */
export async function ensureNetworks(device: string, { networks = {} }: Inputs, ledger: Stored<Ledger>): Promise<void> {
  for (const name of Object.keys(networks).filter((network) => !networkModes.includes(network))) {
    if ((await tryPodman(["network", "exists", name])).exitCode === 0) continue;
    await ledger.set({ ...ledger.value, networks: [...new Set([...ledger.value.networks, name])] });
    const outcome = await tryPodman(["network", "create", `--label=${labels.device}=${device}`, name]);
    // Another workload may have been quicker.
    if (outcome.exitCode !== 0 && !outcome.stderr.includes("already")) throw toPodmanError(outcome);
  }
}
