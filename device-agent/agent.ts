import type { Properties } from "../core/constraint/values.ts";
import { PartJoiner } from "../core/protocol/encode.ts";
import { protocolVersion } from "../core/protocol/envelope.ts";
import { CloudMessage, type TargetMessage } from "../core/protocol/messages.ts";
import { decode } from "../core/util/json.ts";
import type { MqttSession, SessionListener } from "./cloud/connection.ts";
import { type ReportedState, StatusReporter } from "./cloud/status-reporter.ts";
import { LogStreams } from "./logs/log-streams.ts";
import { isDiskFull } from "./podman/cli.ts";
import { RegistryLogins } from "./registry-auth/logins.ts";
import { writeRetryMs } from "./state/stored.ts";
import { WorkloadsController, type WorkloadsControllerDeps } from "./workloads/controller.ts";

export type AgentDeps = WorkloadsControllerDeps & {
  facts: Properties;
  machine: string;
  /** Rejects if the target is not safely on disk. */
  storeTarget(target: TargetMessage): Promise<void>;
  /** What is wrong with the device, as far as others know. */
  problems(): string[];
  /** `snapshot` would now give something else. */
  onChange(): void;
};

export type Snapshot = ReportedState & { link: string };

/** Each try evicts the machine that has the better right to the name. */
const twinAbsenceMs = 3_600_000;

/** Joins the link to the containers: targets go down, and reports and logs come up. */
export class Agent implements SessionListener {
  readonly logins = new RegistryLogins((registry) => this.#send({ type: "login", registry }));
  readonly #supervisor: WorkloadsController;
  readonly #joiner = new PartJoiner();
  readonly #logs: LogStreams;
  #held = { revision: 0, digest: "" };
  #accepting: Promise<void> = Promise.resolve();
  /** The newest target that could not be stored yet. */
  #unstored: { target: TargetMessage; retry: NodeJS.Timeout } | undefined;
  #online: { link: MqttSession; reporter: StatusReporter } | undefined;
  #linkProblem = "not connected yet";

  constructor(private readonly parts: AgentDeps) {
    this.#supervisor = new WorkloadsController(
      parts,
      () => this.changed(),
      (workload, hash) => this.#send({ type: "dependencies", workload, hash }),
    );
    this.#logs = new LogStreams(
      (request, signal) => {
        const container = this.#supervisor.containerOf(request.workload);
        if (!container) throw new Error(`${request.workload} has no container`);
        return parts.engine.logs(container, request, signal);
      },
      (chunk) => this.#send({ type: "log", ...chunk }),
    );
  }

  /** Runs a target that is stored already. */
  async resume(target: TargetMessage): Promise<void> {
    const applied = this.#supervisor.apply(target);
    // Acknowledged once there is a row for everything, or a container to be removed would seem gone.
    if (this.#held.revision === 0) await applied;
    if (target.revision > this.#held.revision) this.#held = { revision: target.revision, digest: target.digest };
  }

  reportedState(): ReportedState {
    const workloads = this.#supervisor.rows();
    const isFull = workloads.some(({ state, reason = "" }) => state === "retrying" && isDiskFull(reason));
    const { listingProblem } = this.#supervisor;
    const problems = [isFull ? "the disk is full" : [], listingProblem ?? [], this.parts.problems()].flat();
    return { ...this.#held, workloads, problems, unlisted: listingProblem === undefined ? undefined : true };
  }

  snapshot(): Snapshot {
    return { ...this.reportedState(), link: this.#online ? "connected" : this.#linkProblem };
  }

  changed(): void {
    this.#online?.reporter.changed();
    this.parts.onChange();
  }

  opened(link: MqttSession): void {
    const { facts, machine } = this.parts;
    this.#online = { link, reporter: new StatusReporter(link, () => this.reportedState(), { facts, machine }) };
    this.parts.onChange();
  }

  received(payload: string): void {
    const message = decode(CloudMessage, payload);
    switch (message?.type) {
      case "answer":
        if (this.#online?.reporter.answered(message) !== "twin") break;
        this.#online.link.leave(
          "another machine has this identity, as after cloning a disk; enrol this one anew",
          twinAbsenceMs,
        );
        break;
      case "target":
        this.#offer(message);
        break;
      case "part":
        this.received(this.#joiner.add(message) ?? "");
        break;
      case "dependencies":
        this.#supervisor.dependenciesHeard(message.workload, message.hash, message.met);
        break;
      case "login":
        this.logins.answered(message.registry, message.auth);
        break;
      case "logs":
        this.#logs.requested(message);
    }
  }

  closed(problem: string): void {
    this.#online?.reporter.end();
    this.#online = undefined;
    this.#linkProblem = problem;
    this.parts.onChange();
  }

  async close(): Promise<void> {
    this.#logs.close();
    clearTimeout(this.#unstored?.retry);
    await this.#supervisor.close(await this.parts.host.isShuttingDown());
    await this.parts.journal.flushed();
  }

  #send(message: object): void {
    this.#online?.link.send(JSON.stringify({ v: protocolVersion, ...message }));
  }

  #offer(target: TargetMessage): void {
    this.#accepting = this.#accepting.then(() => this.#accept(target));
  }

  /**
   * A target is acted on and acknowledged only once it is on disk. Otherwise an agent that restarted would go back to
   * the older one, and undo what this one began.
   */
  async #accept(target: TargetMessage): Promise<void> {
    if (target.revision > this.#held.revision && target.revision >= (this.#unstored?.target.revision ?? 0)) {
      const isRetry = target === this.#unstored?.target;
      if (!isRetry) this.parts.log(`target revision ${target.revision}`);
      clearTimeout(this.#unstored?.retry);
      try {
        await this.parts.storeTarget(target);
      } catch {
        // The failure is among the device's problems, which are reported.
        this.#unstored = { target, retry: setTimeout(() => this.#offer(target), writeRetryMs).unref() };
        return this.changed();
      }
      this.#unstored = undefined;
      await this.resume(target);
    }
    this.#online?.reporter.acknowledge();
    this.parts.onChange();
  }
}
