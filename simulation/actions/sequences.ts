/** Sequences of actions that matter only in quick succession, which independent random actions almost never produce. */

import type { Deployment } from "../../core/documents/deployment/deployment.ts";
import type { Gateway } from "../device/gateway.ts";
import type { World } from "../world.ts";

export const sequences = {
  /** A deployment is deleted while most of its workloads still wait for their turn to start. */
  async deleteWhileQueued(world: World): Promise<void> {
    const { sim } = world;
    const names = ["d-1", "d-2", "d-3", "d-4", "d-5", "d-6"];
    const workload = { image: "registry.invalid/service:1", stopTimeout: "3s" };
    const workloads = Object.fromEntries(names.map((name) => [name, workload]));
    const deployment: Deployment = { apiVersion: "drover/v1", kind: "Deployment", name: "d", all: true, workloads };
    await world.command({ type: "apply", documents: [deployment] });
    await sim.scheduler.sleep(sim.random.between(500, 4000));
    await world.command({ type: "delete", deployments: ["d"], devices: [] });
  },

  /** The target that requests a restart is the last write that fits on the disk. Then the agent restarts too. */
  async restartOnFullDisk(world: World, gateway: Gateway): Promise<void> {
    const { sim } = world;
    const running = [...gateway.podman.containers.values()].filter(({ state }) => state === "running");
    if (running.length === 0) return;
    const { workload } = sim.random.pick(running);
    gateway.fillDiskAfterNextTarget(sim.random.between(20_000, 40_000));
    await world.command({ type: "command", device: gateway.name, workload, command: "restart" });
    await sim.scheduler.sleep(sim.random.between(10_000, 20_000));
    if (!gateway.boot.isEnding) gateway.killAgent(1000);
  },
};
