import { own, withoutEmpty } from "../../../core/util/records.ts";
import type { Place } from "../format.ts";

export const balenaPrefix = "io.balena.";

const strategies = {
  "download-then-kill": "pull-first",
  "kill-then-download": "stop-first",
  "delete-then-download": "delete-first",
  "hand-over": "hand-over",
};

const featureVolumes: Record<string, string[]> = {
  dbus: ["/run/dbus:/host/run/dbus"],
  "kernel-modules": ["/lib/modules:/lib/modules"],
  firmware: ["/lib/firmware:/lib/firmware"],
  sysfs: ["/sys:/sys"],
  procfs: ["/proc:/proc"],
  "journal-logs": [
    "/var/log/journal:/var/log/journal:ro",
    "/run/log/journal:/run/log/journal:ro",
    "/etc/machine-id:/etc/machine-id:ro",
  ],
};

/** To balena, a missing or unknown policy is `always`. */
export function balenaRestart(restart: string | undefined, place: Place): string {
  if (restart === undefined || ["no", "always", "on-failure", "unless-stopped"].includes(restart))
    return restart ?? "always";
  return place.warn("is read as always, as balena reads it") ?? "always";
}

export function balenaFields(
  labels: Record<string, string>,
  place: Place,
): { volumes: string[]; update?: string; handOverTimeout?: string } {
  const volumes: string[] = [];
  const strategy = own(labels, `${balenaPrefix}update.strategy`);
  const update = own(strategies, strategy ?? "");
  if (strategy && !update)
    place.warn(`the update strategy ${strategy} is read as download-then-kill, as balena reads it`);
  if (update === "hand-over")
    place.warn("a hand-over ends at the health check or the timeout, and not at the file handover-complete");
  const timeout = update === "hand-over" ? own(labels, `${balenaPrefix}update.handover-timeout`) : undefined;

  for (const [label, value] of Object.entries(labels)) {
    if (!label.startsWith(balenaPrefix) || label.startsWith(`${balenaPrefix}update.`) || /^(0|false|off)$/i.test(value))
      continue;
    const mounted = own(featureVolumes, label.slice(`${balenaPrefix}features.`.length));
    if (mounted) volumes.push(...mounted);
    else place.at(label).warn("is ignored: the service runs without this feature of balena's");
  }
  return { ...withoutEmpty({ update, handOverTimeout: timeout && `${timeout}ms` }), volumes };
}
