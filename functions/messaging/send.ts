import type { Device } from "../../core/catalog/device.ts";
import { encodeTarget, targetMessage } from "../../core/protocol/encode.ts";
import type { CloudMessage } from "../../core/protocol/messages.ts";
import { deviceTopics, enrolledThingName } from "../../core/protocol/topics.ts";
import type { TargetState } from "../../core/target/apply-change.ts";
import { readSecret } from "../secrets/secrets.ts";
import type { Services } from "../services.ts";

/** A device that is not enrolled has no topic, and is sent nothing. */
async function send(
  { stack, broker }: Services,
  { name, enrollment }: Device,
  payloads: readonly string[],
): Promise<void> {
  if (!enrollment) return;
  const topic = deviceTopics(stack, enrolledThingName(stack, name, enrollment)).target;
  for (const payload of payloads) await broker.publish(topic, payload);
}

export async function sendTarget(services: Services, device: Device, target: TargetState): Promise<void> {
  const secrets: Record<string, string> = {};
  for (const use of target.placements.flatMap(({ resolved }) => resolved.secrets)) {
    const value = await readSecret(services, use);
    if (value) secrets[use.version] = value.toString("base64");
  }
  await send(
    services,
    device,
    encodeTarget(targetMessage(target, Object.keys(secrets).length > 0 ? secrets : undefined)),
  );
}

export function sendMessage(services: Services, device: Device, message: CloudMessage): Promise<void> {
  return send(services, device, [JSON.stringify(message)]);
}
