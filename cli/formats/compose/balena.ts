import { isRecord, own, withoutEmpty } from "../../../core/util/records.ts";
import type { SourceLocation } from "../format.ts";
import { asMap } from "./schema.ts";

const balenaPrefix = "io.balena.";

/** Finds the first service with an `io.balena.*` label. It reads the raw file, because the result decides how to parse it. */
export function findBalenaLabels(locations: readonly SourceLocation[]): SourceLocation | undefined {
  for (const location of locations) {
    const { value } = location.source;
    const services = isRecord(value) && isRecord(value.services) ? value.services : {};
    for (const [name, service] of Object.entries(services)) {
      const labels = isRecord(service) && asMap(service.labels);
      if (isRecord(labels) && Object.keys(labels).some((label) => label.startsWith(balenaPrefix)))
        return location.at("services", name, "labels");
    }
  }
  return undefined;
}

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

/** Balena treats a missing or unknown restart policy as `always`. */
export function balenaRestart(restart: string | undefined, location: SourceLocation): string {
  if (restart === undefined || ["no", "always", "on-failure", "unless-stopped"].includes(restart))
    return restart ?? "always";
  return location.warn("is read as always, because balena does not support this policy") ?? "always";
}

export function balenaFields(
  labels: Record<string, string>,
  location: SourceLocation,
): { volumes: string[]; update?: string; handOverTimeout?: string } {
  const volumes: string[] = [];
  const strategy = own(labels, `${balenaPrefix}update.strategy`);
  const update = own(strategies, strategy ?? "");
  if (strategy && !update)
    location.warn(`the update strategy ${strategy} is unknown, so download-then-kill is used, as on balena`);
  if (update === "hand-over")
    location.warn(
      "a hand-over ends when the health check passes or the timeout expires; the handover-complete file is ignored",
    );
  const timeout = update === "hand-over" ? own(labels, `${balenaPrefix}update.handover-timeout`) : undefined;

  for (const [label, value] of Object.entries(labels)) {
    if (!label.startsWith(balenaPrefix) || label.startsWith(`${balenaPrefix}update.`) || /^(0|false|off)$/i.test(value))
      continue;
    const mounted = own(featureVolumes, label.slice(`${balenaPrefix}features.`.length));
    if (mounted) volumes.push(...mounted);
    else location.at(label).warn("is ignored: Drover does not support this balena feature");
  }
  return { ...withoutEmpty({ update, handOverTimeout: timeout && `${timeout}ms` }), volumes };
}
