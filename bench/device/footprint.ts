import { copyFileSync, readFileSync, writeFileSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { listen } from "../../local/network/listen.ts";
import { print, report } from "../measure.ts";
import { drover, Rig } from "./rig.ts";

/** This is long enough for an idle agent to stop its `podman events` process. */
const warmUpMs = 90_000;
/** This covers the agent's longest timer, which relists all containers. */
const watchMs = 240_000;
const samples = 8;
const ticksPerSecond = 100;

const proc = (pid: number, file: string): string => readFileSync(`/proc/${pid}/${file}`, "utf8");
const megabytes = (pid: number, field: string): number =>
  Number(new RegExp(`^${field}:\\s+(\\d+)`, "m").exec(proc(pid, "smaps_rollup"))?.[1]) / 1024;
const pssMb = (pid: number): number => megabytes(pid, "Pss");
const listChildren = (pid: number): number[] =>
  proc(pid, `task/${pid}/children`).split(" ").filter(Boolean).map(Number);
const sum = (values: number[]): number => values.reduce((a, b) => a + b, 0);

/** Includes the CPU time of child processes that have exited. */
function cpuSeconds(pid: number): number {
  return (
    sum(
      proc(pid, "stat")
        .replace(/^.*\) /, "")
        .split(" ")
        .slice(11, 15)
        .map(Number),
    ) / ticksPerSecond
  );
}

/**
 * Copies the Node binary. PSS splits shared pages among processes, and on a gateway no other Node shares the agent's.
 */
function ownNode(rig: Rig, name: string): string {
  const copy = join(rig.folder, `node-${name}`);
  copyFileSync(process.execPath, copy);
  return copy;
}

/**
 * Inserts a TCP proxy between the agent and its broker. Returns a list that collects the packet sizes in both
 * directions.
 */
async function tapConnection(rig: Rig): Promise<number[]> {
  const path = join(rig.state, "identity.json");
  const identity = JSON.parse(readFileSync(path, "utf8"));
  const brokerPort: number = identity.body.broker.port;
  const { server, port } = await listen(0);
  const sizes: number[] = [];
  server.unref().on("connection", (agent) => {
    const broker = connect(brokerPort, "127.0.0.1");
    for (const side of [agent, broker]) side.on("data", ({ length }) => sizes.push(length)).on("error", () => {});
    agent.pipe(broker).pipe(agent);
  });
  identity.body.broker.port = port;
  writeFileSync(path, JSON.stringify(identity));
  return sizes;
}

export const idleAgent = (): Promise<void> =>
  Rig.use(async (rig) => {
    const traffic = await tapConnection(rig);
    const { pid: agent = 0 } = await rig.startAgent(ownNode(rig, "agent"));
    const { pid: node = 0 } = await rig.start([ownNode(rig, "idle"), "-e", "setInterval(() => {}, 1e6)"]);
    // The kernel can reclaim nearly all of an idle Node's file-backed pages at any time, so each process counts with
    // its peak.
    const peakFileMb = new Map([agent, node].map((pid) => [pid, 0]));
    const sampleFilePages = setInterval(() => {
      for (const [pid, max] of peakFileMb) peakFileMb.set(pid, Math.max(max, megabytes(pid, "Pss_File")));
    }, 1000);
    const unreclaimed = (pid: number): number => megabytes(pid, "Pss_Anon") + (peakFileMb.get(pid) ?? 0);
    await drover("apply", "-f", await rig.deployment(20));
    await delay(warmUpMs);

    traffic.length = 0;
    const cpu = (): [number, number] => [cpuSeconds(agent), sum(listChildren(agent).map(cpuSeconds))];
    const before = cpu();
    const memory = { node: [] as number[], agent: [] as number[], all: [] as number[] };
    for (let sample = 0; sample < samples; sample++) {
      await delay(watchMs / samples);
      memory.node.push(unreclaimed(node));
      memory.agent.push(unreclaimed(agent));
      memory.all.push(unreclaimed(agent) + sum(listChildren(agent).map(pssMb)));
    }
    clearInterval(sampleFilePages);
    const [own, reader] = cpu().map((seconds, i) => (((seconds - (before[i] ?? 0)) * 100_000) / watchMs).toFixed(3));
    report("idle Node, PSS", memory.node, "MB");
    report("agent with 20 workloads, PSS", memory.agent, "MB", { node: memory.node });
    report("with its podman children", memory.all, "MB", { node: memory.node });
    const [heap, idleHeap] = [agent, node].map((pid) => megabytes(pid, "Pss_Anon").toFixed(1));
    print(
      "resident at the end",
      `${pssMb(agent).toFixed(1)} MB for the agent, ${pssMb(node).toFixed(1)} MB for idle Node`,
    );
    print("of that not backed by files, at the end", `${heap} MB for the agent, ${idleHeap} MB for idle Node`);
    print("agent and the commands that it ran", `${own}% of a core`);
    print("its long-running children", `${reader}% of a core`);
    // An MQTT ping is two bytes, which makes a TLS 1.3 record of 24.
    const pings = traffic.filter((bytes) => bytes === 24).length;
    print(`packets in ${watchMs / 1000} s`, `${pings} keep-alives and their answers, ${traffic.length - pings} others`);
  });
