import type { TargetState } from "../core/change/fold.ts";
import { encodeTarget, targetMessage } from "../core/protocol/encode.ts";
import type { CloudMessage } from "../core/protocol/messages.ts";
import { thingName, topicsOf } from "../core/protocol/topics.ts";
import type { Services } from "./services.ts";

async function send({ stack, broker }: Services, device: string, payloads: readonly string[]): Promise<void> {
  const topic = topicsOf(stack, thingName(stack, device)).target;
  for (const payload of payloads) await broker.publish(topic, payload);
}

export function sendTarget(services: Services, device: string, target: TargetState): Promise<void> {
  return send(services, device, encodeTarget(targetMessage(target)));
}

export function sendMessage(services: Services, device: string, message: CloudMessage): Promise<void> {
  return send(services, device, [JSON.stringify(message)]);
}
