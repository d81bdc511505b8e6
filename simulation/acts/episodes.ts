/** Acts that matter only when they follow each other closely, which independent random acts hardly ever do. */

import type { ChangeRequest } from "../../core/change/change-request.ts";
import type { Deployment } from "../../core/documents/deployment/deployment.ts";
import type { Gateway } from "../device/gateway.ts";
import type { Simulation } from "../simulation.ts";

export type Cast = { sim: Simulation; gateway: Gateway; command(proposal: ChangeRequest): Promise<void> };

export const episodes = {
  /** A deployment is deleted while most of its workloads still wait for their turn to start. */
  async secondThoughts({ sim, command }: Cast): Promise<void> {
    const names = ["d-1", "d-2", "d-3", "d-4", "d-5", "d-6"];
    const workload = { image: "registry.invalid/service:1", stopTimeout: "3s" };
    const workloads = Object.fromEntries(names.map((name) => [name, workload]));
    const deployment: Deployment = { apiVersion: "drover/v1", kind: "Deployment", name: "d", all: true, workloads };
    await command({ type: "apply", documents: [deployment] });
    await sim.scheduler.sleep(sim.random.between(500, 4000));
    await command({ type: "delete", deployments: ["d"], devices: [] });
  },

  /** The order to restart is the last thing that fits on the disk, and then the agent is restarted too. */
  async restartOnFullDisk({ sim, gateway, command }: Cast): Promise<void> {
    const running = [...gateway.podman.containers.values()].filter(({ state }) => state === "running");
    if (running.length === 0) return;
    const { workload } = sim.random.pick(running);
    gateway.fillDiskAfterNextTarget(sim.random.between(20_000, 40_000));
    await command({ type: "command", device: gateway.name, workload, command: "restart" });
    await sim.scheduler.sleep(sim.random.between(10_000, 20_000));
    if (!gateway.boot.isEnding) gateway.killAgent(1000);
  },
};
