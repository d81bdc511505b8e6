/**
 * The real handlers on an in-memory table, with a virtual clock. Each function has its own caches and its own usage, and
 * runs within the CPU budget that it has on Lambda. The two queues of device messages are served at a modeled rate.
 */

import { randomBytes } from "node:crypto";
import type { Hono } from "hono";
import { Client } from "../../cli/client/client.ts";
import { requestTypes } from "../../core/protocol/messages.ts";
import { heartbeatTopic } from "../../core/protocol/topics.ts";
import { operatorApp } from "../../functions/api/app.ts";
import { timeBudget } from "../../functions/aws/time-budget.ts";
import { processEvents } from "../../functions/events/events.ts";
import { type IngestEvent, ingest } from "../../functions/ingest/router.ts";
import { reconcile } from "../../functions/reconcile/shard.ts";
import { advanceRollouts } from "../../functions/rollouts/rollouts.ts";
import { wakeDelayMs } from "../../functions/rollouts/wake.ts";
import type { Services, WakeReason } from "../../functions/services.ts";
import { openStore } from "../../functions/store/store.ts";
import { sweep } from "../../functions/sweep/sweep.ts";
import { stackDefaults } from "../../infra/defaults.ts";
import { FakeDynamoDB } from "../../simulation/cloud/fake-dynamodb.ts";
import { stack } from "../fleet/names.ts";
import { collectGarbageIfDue } from "./model-heap.ts";
import { assumed, lambdaSlowdown } from "./prices.ts";
import { addUsage, countRequest, noUsage, type Usage } from "./usage.ts";

const functionNames = ["api", "reconcile", "ingest", "requests", "rollouts", "sweep", "events"] as const;
export type FunctionName = (typeof functionNames)[number];
export type Usages = Record<FunctionName | "all", Usage>;

const unused = (): never => {
  throw new Error("the benchmark issues no certificates");
};

export class ModelCloud {
  now = 1_800_000_000_000;
  readonly table = new FakeDynamoDB();
  readonly client: Client;
  readonly services: Record<FunctionName, Services>;
  /** Receives each message to a device. */
  onPublish = (_topic: string, _payload: string): void => {};
  /** Is called after each run of `rollouts`, with its usage and the reports that were stored since the run before. */
  onRolloutStep = (_usage: Usage, _reports: number): void => {};
  readonly #meters: Set<Record<FunctionName, Usage>> = new Set();
  #running: Usage = { ...noUsage };
  readonly #shards = new Set<number>();
  readonly #events = { ingest: [] as IngestEvent[], requests: [] as IngestEvent[] };
  readonly #perMessage = { ingest: { ...noUsage }, requests: { ...noUsage } };
  #wakes: { at: number; reason: WakeReason }[] = [];
  #reports = 0;

  constructor() {
    this.services = Object.fromEntries(
      functionNames.map((name) => [name, this.#createServices()]),
    ) as ModelCloud["services"];
    const api: Hono = operatorApp(this.services.api, { caller: () => "bench" });
    this.client = new Client({
      url: "https://bench.invalid",
      explain: async (message) => message,
      post: (route, body) =>
        this.invoke("api", async () => {
          const reply = await api.request(`/v1/${route}`, { method: "POST", body });
          const payload = await reply.text();
          Object.assign(this.#running, {
            apiRequests: 1,
            largestRequestBytes: body.length,
            replyBytes: payload.length,
          });
          return { status: reply.status, payload };
        }),
    });
  }

  get backlog(): number {
    return this.#events.ingest.length + this.#events.requests.length + this.#shards.size;
  }

  /** Messages a second. The calls of one message follow each other, and the messages of a batch share one core. */
  rateOf(queue: "ingest" | "requests"): number {
    const { cpuMs, calls, up } = this.#perMessage[queue];
    const { batchSize, ingestConcurrency } = stackDefaults;
    if (up === 0) return batchSize;
    return (
      (1000 * ingestConcurrency * batchSize) / ((batchSize * cpuMs * lambdaSlowdown + calls * assumed.callMs) / up)
    );
  }

  /** Returns the usage of everything that happens during the task. */
  async meter(task: () => Promise<unknown>): Promise<Usages> {
    const meter = Object.fromEntries(functionNames.map((name) => [name, { ...noUsage }])) as Record<
      FunctionName,
      Usage
    >;
    this.#meters.add(meter);
    await task();
    this.#meters.delete(meter);
    return { ...meter, all: addUsage(...Object.values(meter)) };
  }

  #queue: Promise<unknown> = Promise.resolve();

  /** Invocations run one at a time, so that the process's CPU time is theirs. */
  invoke<T>(name: FunctionName, task: (hasTime: () => boolean) => Promise<T>): Promise<T> {
    const run = async (): Promise<T> => {
      await collectGarbageIfDue();
      const began = process.cpuUsage();
      this.#running = { ...noUsage, invocations: 1 };
      const result = await task(timeBudget({ getRemainingTimeInMillis: () => 30_000 }));
      const { user, system } = process.cpuUsage(began);
      this.#running.cpuMs = this.#running.longestCpuMs = (user + system) / 1000;
      for (const meter of this.#meters) meter[name] = addUsage(meter[name], this.#running);
      return result;
    };
    const result = this.#queue.then(run);
    this.#queue = result.catch(() => {});
    return result;
  }

  /** Takes a message from a device, as the IoT rules do. */
  receive(topic: string, payload: string, type: string): void {
    const queue = requestTypes.some((request) => request === type) ? "requests" : "ingest";
    this.#events[queue].push({
      kind: "report",
      topic,
      payload: Buffer.from(payload).toString("base64"),
      receivedAt: this.now,
    });
  }

  /** Runs the functions that are scheduled for every minute. */
  async sweep(): Promise<void> {
    await this.invoke("sweep", (hasTime) => sweep(this.services.sweep, hasTime));
    await this.invoke("events", (hasTime) => processEvents(this.services.events, hasTime));
  }

  /** Lets one second pass. `reconcile` takes no time in the model, which makes every burst of reports as steep as it can be. */
  async tick(): Promise<void> {
    this.now += 1000;
    for (const shard of this.#shards) {
      this.#shards.delete(shard);
      await this.invoke("reconcile", (hasTime) => reconcile(this.services.reconcile, shard, hasTime));
    }
    for (const queue of ["ingest", "requests"] as const) await this.#serve(queue);
    const due = this.#wakes.filter(({ at }) => at <= this.now);
    this.#wakes = this.#wakes.filter(({ at }) => at > this.now);
    if (due.length > 0) {
      const isScheduled = due.some(({ reason }) => reason === "schedule");
      await this.invoke("rollouts", (hasTime) => advanceRollouts(this.services.rollouts, isScheduled, hasTime));
      this.onRolloutStep(this.#running, this.#reports);
      this.#reports = 0;
    }
    if (this.now % 60_000 === 0) await this.sweep();
  }

  async #serve(queue: "ingest" | "requests"): Promise<void> {
    const events = this.#events[queue].splice(0, Math.ceil(this.rateOf(queue)));
    for (let at = 0; at < events.length; at += stackDefaults.batchSize) {
      const batch = events.slice(at, at + stackDefaults.batchSize);
      await this.invoke(queue, async () => {
        await Promise.all(batch.map((event) => ingest(this.services[queue], event)));
        this.#running.up = batch.length;
      });
      this.#perMessage[queue] = addUsage(this.#perMessage[queue], this.#running);
    }
    if (queue === "ingest") this.#reports += events.length;
  }

  #createServices(): Services {
    const now = (): number => this.now;
    const send = async (command: object): Promise<object> => {
      let reply: object | undefined;
      try {
        reply = this.table.execute(command);
        return reply;
      } finally {
        countRequest(this.#running, command, reply);
      }
    };
    const fail = (message: string, { error }: Record<string, unknown>): never => {
      throw new Error(message, { cause: error });
    };
    return {
      ...{
        stack,
        now,
        store: openStore({ send }, "drover", { now }),
        log: { warn: fail, error: fail },
        metrics: { record() {} },
      },
      ecrLogin: async () => "AWS:token",
      grantSession: () => Promise.reject(new Error("sessions are not modeled")),
      vault: {
        newKey: async (_: unknown, plain = randomBytes(32)) => ({ plain, wrapped: plain }),
        unwrap: async (wrapped) => wrapped,
      },
      identities: {
        issue: unused,
        activate: unused,
        revoke: unused,
        remove: unused,
        disconnect: unused,
        endpoint: unused,
        isConnected: async () => true,
      },
      queue: {
        enqueue: async (shards) => {
          this.#running.queued += shards.length;
          for (const shard of shards) this.#shards.add(shard);
        },
        wakeRollouts: async (reason) => {
          this.#running.queued++;
          this.#wakes.push({ at: this.now + wakeDelayMs, reason });
        },
      },
      broker: {
        publish: async (topic, payload) => {
          this.#running.calls++;
          this.#running.down++;
          if (topic === heartbeatTopic(stack)) this.receive(topic, payload, "heartbeat");
          else this.onPublish(topic, payload);
        },
      },
    };
  }
}
