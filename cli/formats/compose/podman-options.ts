import * as z from "zod";
import { isRecord, own } from "../../../core/util/records.ts";
import { Text } from "../../../core/validation/scalars.ts";
import type { SourceLocation } from "../format.ts";
import { Flag, Pairs, Service, Texts } from "./schema.ts";

const sameName =
  `cap_add cap_drop cgroup_parent cpu_period cpu_quota cpu_shares dns dns_search expose group_add hostname ipc
  mac_address oom_score_adj pid pids_limit platform security_opt shm_size stop_signal tmpfs uts`.split(/\s+/);

/** Maps Compose fields to `podman run` options. The option is repeated for each value of the field. */
const valued: Record<string, string> = {
  ...Object.fromEntries(sameName.map((field) => [field, field.replaceAll("_", "-")])),
  container_name: "name",
  cpuset: "cpuset-cpus",
  device_cgroup_rules: "device-cgroup-rule",
  devices: "device",
  dns_opt: "dns-option",
  mem_reservation: "memory-reservation",
  memswap_limit: "memory-swap",
  userns_mode: "userns",
};
const switches: Record<string, string> = {
  init: "init",
  oom_kill_disable: "oom-kill-disable",
  privileged: "privileged",
  read_only: "read-only",
  stdin_open: "interactive",
  tty: "tty",
};

const Ulimits = z.record(z.string(), z.union([Text, z.strictObject({ soft: Text, hard: Text })]));
const Logging = z.strictObject({ driver: Text.optional(), options: Pairs.optional() });

function optionsFor(field: string, value: unknown, location: SourceLocation): string[] | undefined {
  const flag = own(valued, field);
  if (flag) return location.parse(Texts, value)?.map((text) => `--${flag}=${text}`);
  if (own(switches, field)) return location.parse(Flag, value) ? [`--${switches[field]}`] : [];
  switch (field) {
    case "sysctls":
      return Object.entries(location.parse(Pairs, value) ?? {}).map(([key, text]) => `--sysctl=${key}=${text}`);
    case "extra_hosts":
      return Object.entries(location.parse(Pairs, value) ?? {}).map(
        ([host, ip]) => `--add-host=${ip ? `${host}:${ip}` : host}`,
      );
    case "ulimits":
      return Object.entries(location.parse(Ulimits, value) ?? {}).map(
        ([name, limit]) => `--ulimit=${name}=${isRecord(limit) ? `${limit.soft}:${limit.hard}` : limit}`,
      );
    case "logging": {
      const { driver = "json-file", options = {} } = location.parse(Logging, value) ?? {};
      if (!["json-file", "journald", "none"].includes(driver))
        return location.warn(`is ignored: podman has no ${driver} log driver, so logs stay on the device`);
      for (const key of Object.keys(options))
        if (key !== "max-size")
          location.at("options", key).warn("is ignored: podman keeps one log file, and only max-size is supported");
      return [`--log-driver=${driver}`, `--log-opt=max-size=${options["max-size"] ?? "10m"}`];
    }
    default:
      return location.warn("is ignored: Drover has no such setting, and the service runs without it");
  }
}

export function toPodmanOptions(service: Service, location: SourceLocation): string[] {
  const others = Object.entries(service).filter(
    ([field, value]) => !Object.hasOwn(Service.shape, field) && !field.startsWith("x-") && value !== null,
  );
  // The fields are sorted, so that reordering them in the file restarts no container.
  return others
    .sort(([a], [b]) => (a < b ? -1 : 1))
    .flatMap(([field, value]) => optionsFor(field, value, location.at(field)) ?? []);
}
