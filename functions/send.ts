import type { TargetState } from "../core/change/fold.ts";
import type { Device } from "../core/model/device.ts";
import { encodeTarget, targetMessage } from "../core/protocol/encode.ts";
import type { CloudMessage } from "../core/protocol/messages.ts";
import { enrolledThingName, topicsOf } from "../core/protocol/topics.ts";
import { readSecret } from "./secrets.ts";
import type { Services } from "./services.ts";

/** A device that is not enrolled has no topic, and is sent nothing. */
async function send(
  { stack, broker }: Services,
  { name, enrolment }: Device,
  payloads: readonly string[],
): Promise<void> {
  if (!enrolment) return;
  const topic = topicsOf(stack, enrolledThingName(stack, name, enrolment)).target;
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
