import type { WorkloadStatus } from "../core/fleet/status.ts";
import { currentStatus } from "../core/fleet/views.ts";
import type { Condition } from "../core/model/policies.ts";
import { protocolVersion } from "../core/protocol/messages.ts";
import { sendMessage } from "./send.ts";
import type { Services } from "./services.ts";
import { Fleet } from "./store/fleet.ts";

function meets(heard: WorkloadStatus | undefined, condition: Condition): boolean {
  if (!heard || heard.lacks) return false;
  if (condition === "healthy") return heard.state === "running" && (heard.health ?? "healthy") === "healthy";
  // From afar, a moment of running could be missed, so to have started is enough.
  if (condition === "running")
    return heard.state === "running" || heard.state === "succeeded" || heard.exit !== undefined;
  return heard.state === condition;
}

/**
 * Tells a waiting workload which of its dependencies on other devices hold. The fleet is read as of the head, so a
 * change that moves both ends is never answered from the old inputs.
 */
export async function answerDependencies(
  services: Services,
  device: string,
  workload: string,
  hash: string,
): Promise<void> {
  const fleet = await Fleet.read(services.store);
  const record = await fleet.device(device);
  const placement = record.target.placements.find(({ name }) => name === workload);
  if (placement?.resolved.hash !== hash) return;
  const met: string[] = [];
  for (const [dependency, condition] of Object.entries(placement.resolved.settings.dependsOn ?? {})) {
    const [other = "", name] = dependency.split("/");
    if (name && meets(currentStatus(await fleet.device(other), name), condition)) met.push(dependency);
  }
  await sendMessage(services, record.device, { v: protocolVersion, type: "dependencies", workload, hash, met });
}
