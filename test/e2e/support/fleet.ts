import { appendFileSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, inject, onTestFailed, onTestFinished } from "vitest";
import { stringify } from "yaml";
import { builtProgram, runProgram } from "../../support/cli.ts";
import { deployment } from "../../support/documents.ts";
import { enrollInProcess, newControlPlane, sharedControlPlane } from "./control-plane.ts";
import { podmanSandbox } from "./podman-sandbox.ts";
import { processGroup } from "./processes.ts";
import { startRegistryProxy } from "./registry-proxy.ts";

/** A workload that runs until it is stopped. */
export const service = (fields = {}) => ({ image: "docker.io/test/app:1", ...fields });
export const script = (text, fields = {}) => service({ command: ["sh", "-c", text], ...fields });

/** A folder that the test shares with a workload, at /n. Each start adds to a file there. */
export function probe(fleet, name, then, fields) {
  const folder = join(fleet.folder, `probe-${name}`);
  mkdirSync(folder, { recursive: true });
  appendFileSync(join(folder, "starts"), "");
  return {
    workload: script(`printf x >>/n/starts; ${then}`, { volumes: [`${folder}:/n`], ...fields }),
    starts: () => readFileSync(join(folder, "starts")).length,
    put: (file, text = "") => writeFileSync(join(folder, file), text),
    drop: (file) => rmSync(join(folder, file)),
  };
}

/** Shell for a workload that ends at once on SIGTERM, and for a job that ends with the code in /n/end. */
export const idle = "trap 'exit 0' TERM; sleep 9999 & wait";
export const untilEnd = "trap 'exit 143' TERM; until [ -s /n/end ]; do sleep 0.2; done; exit $(cat /n/end)";

/**
 * The built control plane and agents on a real podman, for the length of one test. The tests of a file share the control
 * plane, unless `fresh` asks for one with no past, or `emulator` for the AWS stack that is deployed there.
 * `fleet.programs` can be changed, as in an upgrade.
 */
export async function startFleet(
  devices = ["gw-1"],
  { prefix, bridge, programs = builtProgram, fresh, emulator } = {},
) {
  const { settings, registryPort } = inject("machine");
  const folder = mkdtempSync(join(tmpdir(), "drv-"));
  const registry = await startRegistryProxy(registryPort);
  const sandbox = podmanSandbox(folder, settings, registry.port, { prefix, bridge });
  const plane = emulator ?? (fresh ? newControlPlane() : await sharedControlPlane());
  const env = {
    ...sandbox.env,
    ...emulator?.env,
    DROVER_CONTEXT: plane.context,
    XDG_CONFIG_HOME: fresh ? plane.configHome : folder,
  };
  const shims = join(folder, "shims");
  mkdirSync(shims);
  const log = [];
  const listeners = new Set();
  const enrolled = new Set(devices);
  let files = 0;

  plane.onOutput = (name, text) => {
    log.push(`${name}: ${text}`);
    for (const listener of listeners) if (listener.pattern.test(text) && listeners.delete(listener)) listener.resolve();
  };
  const processes = processGroup(plane.onOutput);
  const spawn = (name, command, awaited) =>
    processes.spawn(name, command, { ...env, PATH: `${shims}:${env.PATH}` }, awaited);

  /** For polling, where starting the CLI each time would keep both cores busy. */
  async function query(kind) {
    if (emulator) return fleet.ok("get", kind);
    return (await (await plane.client()).all(`query/${kind}`, { devices: [...enrolled] })).items;
  }

  const fleet = {
    ...sandbox,
    env,
    folder,
    programs,
    data: plane.data,
    client: plane.client,
    registry,
    log,
    spawn,
    logged: () => log.join(""),
    nextLog: (pattern) => new Promise((resolve) => listeners.add({ pattern, resolve })),
    stateOf: (device) => join(folder, `agent-${device}`),
    drover: (...args) => runProgram("drover", args, { env, programs: fleet.programs }),
    agent: (...args) => runProgram("drover-agent", args, { env, programs: fleet.programs }),

    /** The command's JSON, if it exits 0. */
    async ok(...args) {
      const result = await fleet.drover(...args, "-o", "json");
      expect(result.exitCode, `drover ${args.join(" ")}\n${result.stderr}`).toBe(0);
      return result.json;
    },

    /** Writes documents, or a text as it is. */
    file(...documents) {
      const path = join(folder, `${++files}.yaml`);
      writeFileSync(path, documents.map((one) => (typeof one === "string" ? one : stringify(one))).join("---\n"));
      return path;
    },

    apply: (...documents) => fleet.ok("apply", "-f", fleet.file(...documents), "--settle", "0s"),
    applyNoWait: (...documents) => fleet.ok("apply", "-f", fleet.file(...documents), "--no-wait"),

    async workloads() {
      const rows = await query("workloads");
      return Object.fromEntries(rows.map((row) => [`${row.device}/${row.workload}`, row]));
    },

    async states() {
      return Object.fromEntries(Object.entries(await fleet.workloads()).map(([key, { state }]) => [key, state]));
    },

    async device(name) {
      return (await query("devices")).find((device) => device.name === name);
    },

    /** Has the agent find another broker, such as a proxy, when it next starts. */
    editIdentity(device, edit) {
      const path = join(fleet.stateOf(device), "identity.json");
      const stored = JSON.parse(readFileSync(path, "utf8"));
      writeFileSync(path, JSON.stringify({ ...stored, body: edit(stored.body) }));
    },

    /** Puts a shell script before a program of this name, for the agents. */
    shim(name, text) {
      writeFileSync(join(shims, name), `#!/bin/sh\nPATH='${sandbox.env.PATH}'\n${text}\n`, { mode: 0o755 });
    },

    /** A power cut. To the agent, a state directory from another boot is the same as a new boot id. */
    async reboot(device, beforeAgent) {
      await fleet.kill(device);
      await sandbox.powerOff();
      const boot = readFileSync("/proc/sys/kernel/random/boot_id", "utf8").trim();
      const path = join(fleet.stateOf(device), "workloads.json");
      writeFileSync(path, readFileSync(path, "utf8").replaceAll(boot, "an-earlier-boot"));
      await beforeAgent?.();
      await fleet.startAgent(device);
    },

    /** Waits until the agent has been through a whole new target, so that what it was going to do is done. */
    async settled(device = "gw-1") {
      const known = await fleet.states();
      await fleet.apply(
        deployment(
          "marker",
          { marker: script("true", { restart: "no", env: { N: `${++files}` }, networks: ["none"] }) },
          { devices: [device] },
        ),
      );
      return Object.fromEntries(
        Object.entries(await fleet.states()).filter(([key]) => key in known && !key.endsWith("/marker")),
      );
    },

    /** In this process on the shared control plane, which is quicker, and otherwise with the built programs. */
    async enroll(device) {
      enrolled.add(device);
      if (!fresh && !emulator) return enrollInProcess(await plane.client(), device, fleet.stateOf(device));
      const { token } = await fleet.ok("token", "create", "--device", device);
      const result = await fleet.agent("enroll", "--state", fleet.stateOf(device), "--name", device, "--token", token);
      expect(result.exitCode, result.stderr).toBe(0);
    },

    startControlPlane: (...flags) => plane.start(fleet.programs, ...flags),

    startAgent(device, { until = "connected to", nodeFlags = [] } = {}) {
      const agent = [
        process.execPath,
        ...nodeFlags,
        fleet.programs("drover-agent"),
        "run",
        "--state",
        fleet.stateOf(device),
      ];
      return spawn(device, agent, until);
    },

    /** `local` is the control plane. */
    kill: (name, signal = "SIGKILL") => (name === "local" ? plane.kill(signal) : processes.kill(name, signal)),

    isRunning: processes.isRunning,

    /** The agent stands still meanwhile, and so do its timers. */
    async whileFrozen(device, task) {
      processes.signal(device, "SIGSTOP");
      try {
        return await task();
      } finally {
        processes.signal(device, "SIGCONT");
      }
    },

    /** Waits until every device is online and has acknowledged its stored target. */
    async inSync() {
      const lagging = async () => (await query("devices")).filter((one) => !one.online || !one.inSync);
      await expect.poll(lagging).toEqual([]);
    },

    /** Runs a change, and checks that exactly the containers which its plan named have moved. Gives the plan. */
    async asPlanned(command, ...args) {
      const { actions } = await (command === "apply"
        ? fleet.ok("plan", ...args)
        : fleet.ok(command, ...args, "--dry-run"));
      const before = await fleet.runs();
      await fleet.ok(command, ...args, "--settle", "0s");
      await fleet.inSync();
      const after = await fleet.runs();
      const moved = [...new Set([...Object.keys(before), ...Object.keys(after)])].sort().flatMap((key) => {
        if (!before[key] || !after[key]) return [`${before[key] ? "remove" : "create"} ${key}`];
        if (before[key].id !== after[key].id) return [`replace ${key}`];
        return before[key].startedAt === after[key].startedAt ? [] : [`restart ${key}`];
      });
      const name = ({ action, device, workload }) => `${action} ${device}/${workload}`;
      expect(moved).toEqual(actions.filter(({ action }) => action !== "update").map(name));
      return actions.map((action) => [name(action), ...action.fields].join(" "));
    },
  };

  onTestFailed(() => console.error(log.join("")));
  onTestFinished(async () => {
    await Promise.all([processes.killAll(), fresh && plane.remove()]);
    registry.close();
    await sandbox.remove();
  });

  if (fresh) await fleet.startControlPlane();
  for (const device of devices) await fleet.enroll(device);
  await Promise.all(devices.map((device) => fleet.startAgent(device)));
  return fleet;
}
