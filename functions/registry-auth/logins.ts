import { ecrLogin } from "../../core/documents/workload/secrets.ts";
import { protocolVersion } from "../../core/protocol/envelope.ts";
import { own } from "../../core/util/records.ts";
import { sendMessage } from "../messaging/send.ts";
import { readSecret } from "../secrets/secrets.ts";
import type { Services } from "../services.ts";
import { readDevice } from "../store/devices.ts";

/**
 * Logins are sent on request and not with the spec, because ECR's expire after twelve hours. A device gets only the
 * logins for registries that its target uses.
 */
export async function answerLogin(services: Services, name: string, registry: string): Promise<void> {
  const { device, target } = await readDevice(services.store, name);
  if (!device.enrollment) return;
  const login = own(target.logins, registry);
  let auth: string | undefined;
  if (login?.version === ecrLogin) auth = await services.ecrLogin(registry);
  else if (login) auth = (await readSecret(services, login))?.toString().replace(/\r?\n$/, "");
  const encoded = auth === undefined ? undefined : Buffer.from(auth).toString("base64");
  await sendMessage(services, device, { v: protocolVersion, type: "login", registry, auth: encoded });
}
