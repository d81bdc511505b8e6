import * as z from "zod";
import type { HostPorts } from "../../core/documents/workload/ports.ts";
import type { Container, RestartPolicy } from "../workloads/container.ts";
import { labels } from "./labels.ts";
import type { Inspected } from "./pods.ts";

/** Podman writes the year 1 for an event that has not happened, which becomes 0 here. */
const Time = z.string().transform((text) => Math.max(Date.parse(text) || 0, 0));
const Bindings = z.record(z.string(), z.array(z.object({ HostIp: z.string(), HostPort: z.string() })).nullable());

const Output = z.object({
  Id: z.string(),
  Name: z.string(),
  Pod: z.string().optional(),
  StaticDir: z.string().optional(),
  HostnamePath: z.string().optional(),
  Created: Time,
  Image: z.string(),
  ImageName: z.string().optional(),
  ImageDigest: z.string().optional(),
  RestartCount: z.number(),
  State: z.object({
    Status: z.string(),
    Pid: z.number().optional(),
    ConmonPid: z.number().optional(),
    ExitCode: z.number(),
    OOMKilled: z.boolean(),
    StartedAt: Time,
    FinishedAt: Time,
    StoppedByUser: z.boolean().optional(),
  }),
  Config: z.object({ Labels: z.record(z.string(), z.string()).nullable() }),
  HostConfig: z.object({
    PortBindings: Bindings.nullish(),
    RestartPolicy: z.object({ Name: z.string(), MaximumRetryCount: z.number() }),
  }),
});
type Output = z.infer<typeof Output>;

/** `pids` has the IDs of the container's main process and its conmon process. */
export type Inspection = Inspected & { pids: number[]; folder: string | undefined };

const states: Record<string, Container["state"]> = {
  initialized: "ready",
  running: "running",
  paused: "running",
  stopping: "stopping",
  stopped: "dying",
  exited: "exited",
  removing: "broken",
};

function parseRestartPolicy({ Name, MaximumRetryCount }: Output["HostConfig"]["RestartPolicy"]): RestartPolicy {
  if (Name === "on-failure") return { name: Name, limit: MaximumRetryCount || undefined };
  return { name: Name === "always" || Name === "unless-stopped" ? Name : "no" };
}

function parsePorts(bindings: z.infer<typeof Bindings>): HostPorts[] {
  return Object.entries(bindings).flatMap(([inside, hosts]) =>
    (hosts ?? []).map(({ HostIp, HostPort }) => ({
      address: HostIp === "0.0.0.0" ? "" : HostIp,
      first: Number(HostPort),
      last: Number(HostPort),
      protocol: inside.split("/")[1] ?? "tcp",
    })),
  );
}

function parseKubeLabels(own: Record<string, string>): Inspected["kube"] {
  return { name: own[labels.kube] ?? "", members: own[labels.members]?.split(" ") ?? [] };
}

function toInspection(output: Output): Inspection {
  const { Id, Pod, State, Config, HostConfig } = output;
  return {
    id: Id,
    members: [Id],
    // A pod that the container joined through podmanArgs does not belong to the agent.
    ...(Pod && Config.Labels?.[labels.kube] ? { pods: [Pod], kube: parseKubeLabels(Config.Labels) } : { pods: [] }),
    pids: [State.Pid ?? 0, State.ConmonPid ?? 0].filter((pid) => pid > 0),
    folder: output.StaticDir,
    createdAt: output.Created,
    imageIds: [output.Image],
    locked: false,
    name: output.Name,
    workload: Config.Labels?.[labels.workload] ?? "",
    hash: Config.Labels?.[labels.hash] ?? "",
    image: Config.Labels?.[labels.image] ?? output.ImageName ?? output.Image,
    state: states[State.Status] ?? "created",
    policy: parseRestartPolicy(HostConfig.RestartPolicy),
    ports: parsePorts(HostConfig.PortBindings ?? {}),
    startedAt: State.StartedAt,
    finishedAt: State.FinishedAt,
    exitCode: State.ExitCode,
    outOfMemory: State.OOMKilled,
    restartCount: output.RestartCount,
    stoppedByUser: State.StoppedByUser ?? false,
    stopRecorded: State.StoppedByUser ?? false,
    // Podman creates this file when it first initializes the container, and forgets it at a reboot.
    ranThisBoot: Boolean(output.HostnamePath),
    digest: output.ImageDigest || undefined,
  };
}

/** Parses the output of `podman container inspect`. */
export function parseInspections(output: string): Inspection[] {
  return z.array(Output).parse(JSON.parse(output)).map(toInspection);
}
