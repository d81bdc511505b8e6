import { copyFileSync, readFileSync, writeFileSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { listen } from "../../local/network/listen.ts";
import { print, report } from "../measure.ts";
import { drover, Rig } from "./rig.ts";

/** Long enough for it to let go of `podman events`. */
const restMs = 90_000;
/** The longest of its periods, which is that of its survey of podman. */
const watchMs = 240_000;
const samples = 8;
const ticksPerSecond = 100;

const proc = (pid: number, file: string): string => readFileSync(`/proc/${pid}/${file}`, "utf8");
const megabytes = (pid: number, field: string): number =>
  Number(new RegExp(`^${field}:\\s+(\\d+)`, "m").exec(proc(pid, "smaps_rollup"))?.[1]) / 1024;
const pssMb = (pid: number): number => megabytes(pid, "Pss");
const childrenOf = (pid: number): number[] => proc(pid, `task/${pid}/children`).split(" ").filter(Boolean).map(Number);
const sum = (values: number[]): number => values.reduce((a, b) => a + b, 0);

/** The children that it has waited for are included. */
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

/** PSS divides shared pages among those that share them. On a gateway, no other Node shares the agent's. */
function ownNode(rig: Rig, name: string): string {
  const copy = join(rig.folder, `node-${name}`);
  copyFileSync(process.execPath, copy);
  return copy;
}

/** Puts itself between the agent and its broker. Gives the sizes of what passes, in either direction. */
async function tapLink(rig: Rig): Promise<number[]> {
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
    const traffic = await tapLink(rig);
    const { pid: agent = 0 } = await rig.startAgent(ownNode(rig, "agent"));
    const { pid: node = 0 } = await rig.start([ownNode(rig, "idle"), "-e", "setInterval(() => {}, 1e6)"]);
    // A kernel that reclaims cold pages of files takes nearly all of an idle Node's, at moments of its own.
    const mostFiles = new Map([agent, node].map((pid) => [pid, 0]));
    const noteFiles = setInterval(() => {
      for (const [pid, most] of mostFiles) mostFiles.set(pid, Math.max(most, megabytes(pid, "Pss_File")));
    }, 1000);
    const unreclaimed = (pid: number): number => megabytes(pid, "Pss_Anon") + (mostFiles.get(pid) ?? 0);
    await drover("apply", "-f", await rig.deployment(20));
    await delay(restMs);

    traffic.length = 0;
    const cpu = (): [number, number] => [cpuSeconds(agent), sum(childrenOf(agent).map(cpuSeconds))];
    const before = cpu();
    const memory = { node: [] as number[], agent: [] as number[], all: [] as number[] };
    for (let sample = 0; sample < samples; sample++) {
      await delay(watchMs / samples);
      memory.node.push(unreclaimed(node));
      memory.agent.push(unreclaimed(agent));
      memory.all.push(unreclaimed(agent) + sum(childrenOf(agent).map(pssMb)));
    }
    clearInterval(noteFiles);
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
    print("its children that stay", `${reader}% of a core`);
    // A two-byte ping in a TLS 1.3 record.
    const pings = traffic.filter((bytes) => bytes === 24).length;
    print(`packets in ${watchMs / 1000} s`, `${pings} keep-alives and their answers, ${traffic.length - pings} others`);
  });
