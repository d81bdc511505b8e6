import { existsSync, readdirSync, readFileSync } from "node:fs";
import { hostname } from "node:os";
import { digestValue } from "../../core/util/digest.ts";
import { ValidationError } from "../../core/util/errors.ts";

export const nameSources = ["serial", "mac", "hostname"] as const;
export type NameSource = (typeof nameSources)[number];

/** Matches what firmware reports when it has no serial number. Many devices share these values. */
const placeholder = /^(0*|none|default string|not specified|to be filled.*|system serial number|0?123456789)$/i;

function readTrimmed(path: string): string {
  try {
    return readFileSync(path, "utf8").replaceAll("\0", "").trim();
  } catch {
    return "";
  }
}

function serial(sysfs: string): string | undefined {
  const files = ["firmware/devicetree/base/serial-number", "class/dmi/id/product_serial", "class/dmi/id/board_serial"];
  return files.map((file) => readTrimmed(`${sysfs}/${file}`)).find((text) => !placeholder.test(text));
}

/** Returns the address of the first physical interface, because bridges and tunnels come and go. */
function mac(sysfs: string): string | undefined {
  const folder = `${sysfs}/class/net`;
  const physical = (existsSync(folder) ? readdirSync(folder) : []).filter((name) =>
    existsSync(`${folder}/${name}/device`),
  );
  const addresses = physical.sort().map((name) => readTrimmed(`${folder}/${name}/address`).replaceAll(":", ""));
  return addresses.find((address) => !placeholder.test(address));
}

export function readDeviceName(source: NameSource, sysfs = "/sys"): string {
  const found = source === "hostname" ? hostname().split(".")[0] : { serial, mac }[source](sysfs);
  if (!found) throw new ValidationError(`this device has no ${source} to use as its name; use --name`);
  return found.replace(/[^\w-]+/g, "-").slice(0, 63);
}

/** Returns an ID that differs between copies of a state directory, such as those on cloned disks. */
export function computeMachineId(stateDirectory: string): string {
  const hardwareId = serial("/sys") ?? mac("/sys") ?? "";
  return digestValue([hardwareId, readTrimmed("/etc/machine-id"), stateDirectory]);
}
