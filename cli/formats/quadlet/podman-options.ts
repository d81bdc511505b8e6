import type { Section } from "./section.ts";

/** These keys take a list of words. */
const lists = { AddCapability: "cap-add", DropCapability: "cap-drop", Sysctl: "sysctl", Annotation: "annotation" };

const valued = {
  AddHost: "add-host",
  CgroupsMode: "cgroups",
  ContainerName: "name",
  DNS: "dns",
  DNSOption: "dns-option",
  DNSSearch: "dns-search",
  ExposeHostPort: "expose",
  GroupAdd: "group-add",
  HostName: "hostname",
  LogDriver: "log-driver",
  LogOpt: "log-opt",
  PidsLimit: "pids-limit",
  ShmSize: "shm-size",
  StopSignal: "stop-signal",
  Timezone: "tz",
  Tmpfs: "tmpfs",
  UIDMap: "uidmap",
  GIDMap: "gidmap",
  Ulimit: "ulimit",
  UserNS: "userns",
};

const securityOptions = {
  SeccompProfile: "seccomp=",
  SecurityLabelType: "label=type:",
  SecurityLabelLevel: "label=level:",
  Mask: "mask=",
  Unmask: "unmask=",
};

const switches = {
  NoNewPrivileges: "--security-opt=no-new-privileges",
  ReadOnly: "--read-only",
  RunInit: "--init",
  SecurityLabelDisable: "--security-opt=label=disable",
};

export function toPodmanOptions(container: Section): string[] {
  return [
    ...Object.entries(lists).flatMap(([key, flag]) => container.words(key).map((value) => `--${flag}=${value}`)),
    ...Object.entries(valued).flatMap(([key, flag]) => container.all(key).map((value) => `--${flag}=${value}`)),
    ...Object.entries(securityOptions).flatMap(([key, prefix]) =>
      container.all(key).map((value) => `--security-opt=${prefix}${value}`),
    ),
    ...Object.entries(switches).flatMap(([key, option]) => (container.flag(key) ? option : [])),
    ...container.words("PodmanArgs"),
  ];
}
