import type { DependencyCondition } from "../../core/documents/workload/policies.ts";
import { protocolVersion } from "../../core/protocol/messages.ts";
import type { WorkloadStatus } from "../../core/status/device-status.ts";
import { currentStatus } from "../../core/views/device-view.ts";
import { sendMessage } from "../messaging/send.ts";
import type { Services } from "../services.ts";
import { Fleet } from "../store/fleet.ts";

function meets(reported: WorkloadStatus | undefined, condition: DependencyCondition): boolean {
  if (!reported || reported.lacks) return false;
  if (condition === "healthy") return reported.state === "running" && (reported.health ?? "healthy") === "healthy";
  // From afar, a moment of running could be missed, so to have started is enough.
  if (condition === "running")
    return reported.state === "running" || reported.state === "succeeded" || reported.exit !== undefined;
  return reported.state === condition;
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
