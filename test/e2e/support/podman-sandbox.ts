import { randomBytes } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { execa } from "execa";
import { expect, vi } from "vitest";
import { condaPodmanSettings, mergeSettings, toToml } from "../../../scripts/machine/podman-settings.ts";
import { isAll } from "../../support/tiers.ts";

/** A conda-forge prefix with podman 5, for the tests that run on both. */
const newerPrefix = process.env.DROVER_TEST_PODMAN5;

export const podmans = [
  { title: "the system's podman", prefix: undefined, missing: false },
  { title: "podman 5", prefix: newerPrefix, missing: !newerPrefix },
];

const forgetfulPrefix = process.env.DROVER_TEST_PODMAN55;

/** `npm run test:all` runs a long test on both, and `npm test` on the one that it names, if that is installed. */
export function longTestPodmans(usual: "system" | "newer") {
  return isAll ? podmans : [podmans[Number(usual === "newer" && Boolean(newerPrefix))]];
}

/** Podman 5.5 differs from the others in what it knows after a reboot. */
export function rebootedPodmans(usual: "system" | "newer") {
  const forgetful = { title: "podman 5.5", prefix: forgetfulPrefix, missing: !forgetfulPrefix };
  return [...longTestPodmans(usual), ...(isAll ? [forgetful] : [])];
}

const isFrom = (version, least) => version.localeCompare(least, "en", { numeric: true }) >= 0;

/** What a podman knows of a person's stop: at all, and after a reboot. */
export const recordsStops = (version) => isFrom(version, "4.7");
export const remembersStops = (version) => isFrom(version, "5.8");

/** A bridge and subnet of its own, as sandboxes run side by side in one network namespace. */
function writeNetwork(folder) {
  const id = randomBytes(32).toString("hex");
  const name = `drv${id.slice(0, 8)}`;
  const net = `10.${200 + Number(process.env.VITEST_POOL_ID)}.${Number.parseInt(id.slice(8, 10), 16)}`;
  const subnets = [{ subnet: `${net}.0/24`, gateway: `${net}.1` }];
  const network = {
    name,
    id,
    driver: "bridge",
    network_interface: name,
    subnets,
    ipam_options: { driver: "host-local" },
  };
  mkdirSync(folder, { recursive: true });
  writeFileSync(join(folder, `${name}.json`), JSON.stringify(network));
  return { network_backend: "netavark", network_config_dir: folder, default_network: name };
}

/**
 * A real podman with a store of its own, whose public registries are all the one at `registryPort`. Without `bridge`,
 * a container that names no network gets none, which saves a third of the time that it takes to start and stop.
 */
export function podmanSandbox(folder, machineSettings, registryPort, { prefix, bridge } = {}) {
  const run = join(folder, "run");
  const file = (name, text) => {
    writeFileSync(join(folder, name), text);
    return join(folder, name);
  };
  const own = {
    engine: { tmp_dir: join(run, "tmp"), events_logger: "file", lock_type: "file" },
    containers: { log_driver: "k8s-file", ...(!bridge && { netns: "none" }) },
    network: writeNetwork(join(folder, "networks")),
  };
  const storage = { driver: "overlay", graphroot: join(folder, "root"), runroot: join(run, "storage") };
  const mirrors = ["docker.io", "ghcr.io"].map(
    (host) => `[[registry]]\nprefix = "${host}"\nlocation = "127.0.0.1:${registryPort}"\ninsecure = true\n`,
  );
  mirrors.push(`[[registry]]\nlocation = "127.0.0.1:${registryPort}"\ninsecure = true\n`);
  mkdirSync(join(folder, ".config/containers"), { recursive: true });
  file(".config/containers/registries.conf", `unqualified-search-registries = ["docker.io"]\n${mirrors.join("")}`);
  const env = {
    CONTAINERS_CONF: file("containers.conf", toToml(mergeSettings(machineSettings, condaPodmanSettings(prefix), own))),
    CONTAINERS_STORAGE_CONF: file(
      "storage.conf",
      toToml({ storage, "storage.options.overlay": { skip_mount_home: "true" } }),
    ),
    // For its registries.conf: conda-forge's podman reads the system's whenever this variable is set.
    CONTAINERS_REGISTRIES_CONF: undefined,
    HOME: folder,
    PODMAN_IGNORE_CGROUPSV1_WARNING: "1",
    PATH: prefix ? `${prefix}/bin${delimiter}${process.env.PATH}` : process.env.PATH,
  };
  const podman = async (...args) => (await execa("podman", args, { env })).stdout;
  const podmanVersion = async () => (await podman("--version")).split(" ").at(-1);

  /** Drover's containers, by `device/workload`. Two for one workload are an error. */
  async function containers() {
    const ids = (await podman("ps", "--all", "--quiet", "--filter=label=io.drover.device")).split("\n").filter(Boolean);
    const { stdout } =
      ids.length > 0 ? await execa("podman", ["container", "inspect", ...ids], { env, reject: false }) : {};
    const found = {};
    for (const { Id, State, Config, ...rest } of JSON.parse(stdout || "[]")) {
      const key = `${Config.Labels["io.drover.device"]}/${Config.Labels["io.drover.workload"]}`;
      if (found[key]) throw new Error(`${key} has two containers`);
      found[key] = { id: Id, state: State.Status, startedAt: State.StartedAt, inspection: { State, Config, ...rest } };
    }
    return found;
  }

  /** What must not change for a container that was left alone. */
  async function runs() {
    const entries = Object.entries(await containers());
    return Object.fromEntries(entries.map(([key, { id, state, startedAt }]) => [key, { id, state, startedAt }]));
  }

  async function events(...filters) {
    const output = await podman("events", "--stream=false", "--format=json", ...filters.map((f) => `--filter=${f}`));
    return output.split("\n").filter(Boolean).map(JSON.parse);
  }

  /** The order in which workloads' containers had this event. */
  async function order(event) {
    const all = await events("type=container", `event=${event}`);
    return all.flatMap(({ Attributes }) => Attributes["io.drover.workload"] ?? []);
  }

  async function unmountAll() {
    const points = readFileSync("/proc/mounts", "utf8")
      .split("\n")
      .map((line) => line.split(" ")[1]);
    const ours = points.filter((point) => point?.startsWith(`${folder}/`)).reverse();
    if (ours.length > 0) await execa("umount", ["--lazy", ...ours], { reject: false });
  }

  const pgrep = async (pattern) => (await execa("pgrep", ["-f", pattern], { reject: false, lines: true })).stdout;
  /** Some may have ended by themselves. */
  const kill = (pids) => execa("kill", ["-KILL", ...pids.map(String)], { reject: false });

  /** Podman's monitors, and the cleanup commands that they start, name the store on their command lines. */
  const helpers = (program) => pgrep(`^[^ ]*${program} .*${storage.runroot}`);

  /** Other commands get the store from their environment. A killed agent leaves some behind, such as `podman events`. */
  async function commands() {
    const setting = `CONTAINERS_STORAGE_CONF=${env.CONTAINERS_STORAGE_CONF}`;
    const files = (await pgrep("^[^ ]*podman ")).map((pid) => `/proc/${pid}/environ`);
    const { stdout } = await execa("grep", ["-lzxF", setting, "/dev/null", ...files], { reject: false, lines: true });
    return stdout.map((path) => path.split("/")[2]);
  }

  /** Kills the containers, their monitors first so that nothing notices, and clears what lives in memory. */
  async function powerOff() {
    const [running, cleanups] = [await commands(), await helpers("podman")];
    await kill(running.filter((pid) => !cleanups.includes(pid)));
    const ids = (await podman("ps", "--all", "--quiet", "--no-trunc")).split("\n");
    const inspected = JSON.parse(await podman("container", "inspect", ...ids));
    await kill([...(await helpers("conmon")), ...inspected.flatMap(({ State }) => State.Pid || [])]);
    // Any command, such as the cleanup of a container that has just stopped, would write into the folder that is removed below.
    await expect.poll(async () => [...(await commands()), ...(await helpers("podman"))], { interval: 50 }).toEqual([]);
    await Promise.all(
      inspected.map(({ Id, OCIRuntime }) => execa(OCIRuntime, ["delete", "--force", Id], { env, reject: false })),
    );
    await unmountAll();
    rmSync(run, { recursive: true, force: true });
  }

  async function clear() {
    if (!existsSync(run)) return unmountAll();
    for (const kind of [["pod", "rm"], ["rm", "--depend"], ["rm"]]) {
      await execa("podman", [...kind, "--all", "--force", "--time=0"], { env, reject: false });
    }
    await unmountAll();
  }

  async function remove() {
    await clear();
    // The clean-up process of a container that has just gone may still write there.
    await vi.waitFor(() => rmSync(folder, { recursive: true, force: true }), { timeout: 20_000 });
  }

  return { env, run, podman, podmanVersion, containers, runs, events, order, powerOff, remove };
}
