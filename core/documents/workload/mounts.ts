import { ValidationError } from "../../util/errors.ts";

export function checkVolume(volume: string): void {
  const parts = volume.split(":");
  const [source = "", destination = source] = parts;
  if (parts.length > 3 || !destination.startsWith("/")) {
    throw new ValidationError(
      `${JSON.stringify(volume)} is not a volume such as data:/var/lib/data or /etc/app:/etc/app:ro`,
    );
  }
  if (!/^(\/|[A-Za-z0-9][\w.-]*$)/.test(source)) {
    throw new ValidationError(
      `${JSON.stringify(source)} is neither a volume's name nor an absolute path on the device`,
    );
  }
}

export function checkFilePath(path: string): void {
  if (!/^(\/(?!\.\.?(\/|$))[^/:\0]+)+$/.test(path)) {
    throw new ValidationError(`${JSON.stringify(path)} is not the absolute path of a file, without ":" and ".."`);
  }
}

export type DeviceMapping = { source: string; destination: string; permissions: string };

/** Parses `/host/path[:/container/path][:rwm]`. Returns undefined for anything else, such as a CDI device. */
export function parseDeviceMapping(text: string): DeviceMapping | undefined {
  const [, source, destination, permissions = "rwm"] = /^(\/[^:]+)(?::(\/[^:]+))?(?::([rwm]{1,3}))?$/.exec(text) ?? [];
  return source ? { source, destination: destination ?? source, permissions } : undefined;
}

export function checkDevice(text: string): void {
  if (!parseDeviceMapping(text) && !/^[\w.-]+\/[\w.-]+=[\w.:-]+$/.test(text))
    throw new ValidationError(
      `${JSON.stringify(text)} is not a device such as /dev/ttyUSB0 or /dev/ttyUSB0:/dev/radio:rw`,
    );
}
