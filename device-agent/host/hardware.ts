import { existsSync, readdirSync, readFileSync } from "node:fs";
import { hostname } from "node:os";
import { digestValue } from "../../core/util/digest.ts";
import { ValidationError } from "../../core/util/errors.ts";

export const nameSources = ["serial", "mac", "hostname"] as const;
export type NameSource = (typeof nameSources)[number];

/** What firmware says when it has no serial number, and so says on every such device. */
const placeholder = /^(0*|none|default string|not specified|to be filled.*|system serial number|0?123456789)$/i;

function contentOf(path: string): string {
  try {
    return readFileSync(path, "utf8").replaceAll("\0", "").trim();
  } catch {
    return "";
  }
}

function serial(sysfs: string): string | undefined {
  const files = ["firmware/devicetree/base/serial-number", "class/dmi/id/product_serial", "class/dmi/id/board_serial"];
  return files.map((file) => contentOf(`${sysfs}/${file}`)).find((text) => !placeholder.test(text));
}

/** Of the first interface that is hardware: bridges and tunnels come and go. */
function mac(sysfs: string): string | undefined {
  const folder = `${sysfs}/class/net`;
  const physical = (existsSync(folder) ? readdirSync(folder) : []).filter((name) =>
    existsSync(`${folder}/${name}/device`),
  );
  const addresses = physical.sort().map((name) => contentOf(`${folder}/${name}/address`).replaceAll(":", ""));
  return addresses.find((address) => !placeholder.test(address));
}

export function nameFrom(source: NameSource, sysfs = "/sys"): string {
  const found = source === "hostname" ? hostname().split(".")[0] : { serial, mac }[source](sysfs);
  if (!found) throw new ValidationError(`this device has no ${source} to be named after; use --name`);
  return found.replace(/[^\w-]+/g, "-").slice(0, 63);
}

/** Tells apart the places where one state directory may have ended up. */
export function computeMachineId(stateDirectory: string): string {
  const own = serial("/sys") ?? mac("/sys") ?? "";
  return digestValue([own, contentOf("/etc/machine-id"), stateDirectory]);
}
