import type { Device } from "../../core/catalog/device.ts";
import { DeviceError } from "../../core/catalog/device-error.ts";
import { encodeSpec } from "../../core/protocol/encode.ts";
import type { CloudMessage } from "../../core/protocol/messages.ts";
import { deviceTopics, enrolledThingName } from "../../core/protocol/topics.ts";
import { type DeviceRecord, isDamaged } from "../../core/status/device-record.ts";
import { toDeviceSpec } from "../../core/target/sections.ts";
import type { TargetState } from "../../core/target/target-state.ts";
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

/** Throws a DeviceError if one of the device's secrets cannot be decrypted. */
export async function sendSpec(services: Services, device: Device, target: TargetState): Promise<void> {
  const secrets: Record<string, string> = {};
  for (const use of target.placements.flatMap(({ resolved }) => resolved.secrets)) {
    const value = await readSecret(services, use);
    if (value) secrets[use.version] = value.toString("base64");
    else
      services.log.error("a target uses a secret that has been deleted", { device: device.name, secret: use.secret });
  }
  const spec = toDeviceSpec(target, Object.keys(secrets).length > 0 ? secrets : undefined);
  await send(services, device, encodeSpec(spec));
}

/** Sends the stored spec again. A device that cannot be sent one is skipped, because `reconcile` retries it. */
export async function resendSpec(services: Services, record: DeviceRecord): Promise<void> {
  if (isDamaged(record)) return;
  await sendSpec(services, record.device, record.target).catch((error) => {
    if (!(error instanceof DeviceError)) throw error;
    services.log.error("could not send a spec", { device: record.device.name, error });
  });
}

export function sendMessage(services: Services, device: Device, message: CloudMessage): Promise<void> {
  return send(services, device, [JSON.stringify(message)]);
}
