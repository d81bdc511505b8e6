import type { ContainerInputs } from "../../core/protocol/workload-spec.ts";
import type { Container, RestartPolicy } from "../../device-agent/workloads/container.ts";
import { programOf } from "./programs.ts";

/** `secrets` holds the values that the container received, by version. `runs` counts its starts. */
export type FakeContainer = Container & { inputs: ContainerInputs; secrets: Record<string, string>; runs: number };
export type PodmanEvent = "create" | "rename" | "init" | "start" | "restart" | "died" | "cleanup" | "remove";

/** Podman 4.3 does not record who stopped a container, and 5.5 forgets it at a reboot. */
export const fakeVersions = [4.3, 5.5, 5.8] as const;

/** The machine that podman runs on. `pause` waits for a time between its two bounds. */
export type Machine = { now(): number; pause(minMs: number, maxMs: number): Promise<void> };

export const isUp = ({ state }: Container): boolean => state === "running" || state === "stopping" || state === "dying";

export function restartsByPolicy({ policy, exitCode, restartCount }: Container): boolean {
  if (policy.name === "on-failure") return exitCode !== 0 && restartCount < (policy.limit ?? Number.POSITIVE_INFINITY);
  return policy.name !== "no";
}

function parseRestartPolicy(restart = "unless-stopped"): RestartPolicy {
  const [name, limit] = restart.split(":");
  return (name === "on-failure" ? { name, limit: Number(limit) || undefined } : { name }) as RestartPolicy;
}

/** Models podman's containers and the effect of each command, whether the agent or a user runs it. */
export class FakePodman {
  readonly containers = new Map<string, FakeContainer>();
  readonly images = new Set<string>();
  readonly listeners = new Set<(event: PodmanEvent, container: FakeContainer) => void>();
  #made = 0;

  constructor(
    readonly machine: Machine,
    readonly version: (typeof fakeVersions)[number],
  ) {}

  of(workload: string): FakeContainer[] {
    return [...this.containers.values()].filter((container) => container.workload === workload);
  }

  create(own: Pick<FakeContainer, "name" | "ports" | "workload" | "hash" | "inputs" | "secrets">): string {
    const { image, restart } = own.inputs;
    if (!this.images.has(image)) throw new Error(`${image}: image not known`);
    this.#checkName(own.name);
    const id = `c${++this.#made}`;
    const container: FakeContainer = {
      ...own,
      ...{
        id,
        members: [id],
        pods: [],
        image,
        imageIds: [image],
        digest: `sha256:${image}`,
        policy: parseRestartPolicy(restart),
      },
      ...{ state: "created", createdAt: this.machine.now(), startedAt: 0, finishedAt: 0, runs: 0, restartCount: 0 },
      ...{ exitCode: 0, outOfMemory: false, stoppedByUser: false, locked: false },
      ...{ stopRecorded: false, ranThisBoot: false },
    };
    this.containers.set(id, container);
    this.#emit("create", container);
    return id;
  }

  rename(id: string, name: string): void {
    this.#checkName(name);
    this.#emit("rename", Object.assign(this.#get(id), { name }));
  }

  init(id: string): void {
    const container = this.#get(id);
    if (container.state !== "created" && container.state !== "exited" && container.state !== "dying")
      throw new Error(`container ${id} has already been created in runtime: container state improper`);
    this.#checkPorts(container);
    this.#emit(
      "init",
      Object.assign(container, {
        state: "ready",
        exitCode: 0,
        restartCount: 0,
        stoppedByUser: false,
        ranThisBoot: true,
      }),
    );
  }

  start(id: string): void {
    const container = this.#get(id);
    if (container.state === "running") return;
    if (container.state !== "ready") this.init(id);
    this.#run(container, "start");
  }

  async stop(id: string, timeoutMs: number): Promise<void> {
    const container = this.containers.get(id);
    if (!container) return;
    if (this.version > 5) container.stoppedByUser = true;
    if (container.state === "ready") {
      Object.assign(container, { state: "exited", stoppedByUser: true, exitCode: 137, finishedAt: this.machine.now() });
      this.#emit("died", container);
    }
    if (container.state !== "running" && container.state !== "stopping") return;
    const { runs } = container;
    Object.assign(container, { state: "stopping", stoppedByUser: true });
    const isKilled = timeoutMs === 0 || programOf(container.inputs.image).ignoresTerm;
    await (isKilled
      ? this.machine.pause(timeoutMs, timeoutMs + 50)
      : this.machine.pause(10, Math.min(timeoutMs, 1500)));
    if (container.runs !== runs) return;
    this.exit(id, isKilled ? 137 : 0);
    this.cleanup(id);
  }

  async remove(id: string, timeoutMs: number): Promise<void> {
    await this.stop(id, timeoutMs);
    const container = this.containers.get(id);
    if (!container) return;
    this.exit(id, 137);
    this.containers.delete(id);
    this.#emit("remove", container);
  }

  /** Ends the container's process. Podman's cleanup, which applies the restart policy, follows a moment later. */
  exit(id: string, exitCode: number): void {
    const container = this.containers.get(id);
    if (container?.state !== "running" && container?.state !== "stopping") return;
    this.#emit("died", Object.assign(container, { state: "dying", exitCode, finishedAt: this.machine.now() }));
    const { runs } = container;
    void this.machine.pause(60, 150).then(() => container.runs === runs && this.cleanup(id));
  }

  cleanup(id: string): void {
    const container = this.containers.get(id);
    if (container?.state !== "dying") return;
    if (container.stoppedByUser || !restartsByPolicy(container)) {
      this.#emit("cleanup", Object.assign(container, { state: "exited" }));
    } else {
      this.#run(Object.assign(container, { restartCount: container.restartCount + 1, exitCode: 0 }), "restart");
    }
  }

  /** Puts the containers into the state in which podman finds them after a reboot. */
  losePower(): void {
    for (const container of this.containers.values()) {
      if (container.state !== "exited") container.state = this.version > 5 && isUp(container) ? "exited" : "created";
      container.restartCount = 0;
      container.ranThisBoot = false;
      if (this.version < 5.8) container.stoppedByUser = false;
    }
  }

  #run(container: FakeContainer, event: PodmanEvent): void {
    const runs = container.runs + 1;
    this.#emit(event, Object.assign(container, { state: "running", startedAt: this.machine.now(), runs }));
    const { runsMs, exitCode } = programOf(container.inputs.image);
    if (runsMs)
      void this.machine.pause(...runsMs).then(() => container.runs === runs && this.exit(container.id, exitCode));
  }

  #get(id: string): FakeContainer {
    const container = this.containers.get(id);
    if (!container) throw new Error(`no such container ${id}`);
    return container;
  }

  #checkName(name: string): void {
    if ([...this.containers.values()].some((other) => other.name === name))
      throw new Error(`the container name "${name}" is already in use`);
  }

  #checkPorts({ id, ports }: FakeContainer): void {
    const others = [...this.containers.values()].filter((other) => other.id !== id);
    const bound = others.flatMap((other) => (isUp(other) || other.state === "ready" ? other.ports : []));
    if (bound.some((theirs) => ports.some(({ first }) => first === theirs.first)))
      throw new Error("bind: address already in use");
  }

  #emit(event: PodmanEvent, container: FakeContainer): void {
    for (const listener of this.listeners) listener(event, container);
  }
}
