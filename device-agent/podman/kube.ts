import { mkdir } from "node:fs/promises";
import { join } from "node:path";
import writeFileAtomic from "write-file-atomic";
import { containersOf, listPodTemplates } from "../../core/documents/workload/pod.ts";
import type { KubeInputs } from "../../core/protocol/workload-spec.ts";
import { kubeName } from "../workloads/desired.ts";
import { podman, startDeadline } from "./cli.ts";
import { logOptions } from "./create-arguments.ts";
import { deviceFilter, droverLabels, labels } from "./labels.ts";
import { networkOptions } from "./networks.ts";

export const manifestName = "kube.yaml";

/** Podman would copy the agent's proxy, with its password, into the containers. `kube play` has no flag against that. */
const withoutProxy = Object.fromEntries(
  ["http", "https", "ftp", "no"]
    .flatMap((name) => [`${name}_proxy`, `${name.toUpperCase()}_PROXY`])
    .map((name) => [name, undefined]),
);

/**
 * Adds the agent's labels, which podman copies to the containers. It takes pulling and probing away from podman, because
 * the agent does those itself.
 */
function renderManifest(inputs: KubeInputs, own: Record<string, string>): string {
  const documents = structuredClone(inputs.kube);
  for (const template of listPodTemplates(documents)) {
    const members = template.spec.containers.map(({ name }) => name).join(" ");
    const ours = { ...own, [labels.kube]: kubeName(inputs), [labels.members]: members, [labels.probed]: "true" };
    template.metadata = { ...template.metadata, labels: { ...template.metadata?.labels, ...ours } };
    for (const container of containersOf(template))
      Object.assign(container, { imagePullPolicy: "Never", livenessProbe: undefined, startupProbe: undefined });
  }
  return documents.map((document) => JSON.stringify(document)).join("\n---\n");
}

/** Finds the pods by label, where `podman kube down` uses names. This also finds a pod that has lost its containers. */
export async function removePods(device: string, workload: string): Promise<void> {
  const filters = [deviceFilter(device), `--filter=label=${labels.workload}=${workload}`];
  const pods = (await podman(["pod", "ps", "--quiet", "--no-trunc", ...filters])).split("\n").filter(Boolean);
  if (pods.length > 0) await podman(["pod", "rm", "--force", "--ignore", "--time=0", ...pods], startDeadline);
}

/** Creates the pods without starting them, because `kube play` in podman 4.3 reports a failed start as a success. */
export async function playKube(
  device: string,
  workload: string,
  hash: string,
  inputs: KubeInputs,
  folder: string,
): Promise<void> {
  await mkdir(folder, { recursive: true, mode: 0o700 });
  const manifest = join(folder, manifestName);
  const text = renderManifest(inputs, droverLabels(device, workload, hash, inputs));
  await writeFileAtomic(manifest, text, { mode: 0o600 });
  await removePods(device, workload);
  const options = [...networkOptions(workload, inputs), ...logOptions(inputs), ...(inputs.podmanArgs ?? [])];
  try {
    await podman(["kube", "play", "--quiet", "--start=false", "--build=false", ...options, "--", manifest], {
      ...startDeadline,
      env: withoutProxy,
    });
  } catch (error) {
    await removePods(device, workload);
    throw error;
  }
}
