import type { ReasonCode } from "../protocol/reasons.ts";

/** A failure that concerns one device. It is recorded on that device, and must not delay any other. */
export class DeviceError extends Error {
  override name = "DeviceError";

  constructor(
    readonly reason: ReasonCode,
    message: string,
    options?: ErrorOptions,
  ) {
    super(message, options);
  }
}
