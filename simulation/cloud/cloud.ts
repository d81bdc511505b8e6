import type { Hono } from "hono";
import type { Replies, RequestOf, Route } from "../../core/api/schemas.ts";
import type { Change } from "../../core/catalog/change.ts";
import { prepareEdits } from "../../core/change/pending-change.ts";
import { operatorApp } from "../../functions/api/operator-app.ts";
import { ingestBatch, reconcileBatch } from "../../functions/aws/sqs-batches.ts";
import { commit } from "../../functions/changes/commit.ts";
import type { Services } from "../../functions/services.ts";
import { keys } from "../../functions/store/keys.ts";
import { sweep } from "../../functions/sweep/sweep.ts";
import type { HttpResponse } from "../../http/client.ts";
import type { Simulation } from "../simulation.ts";
import { Broker, isLegacy, thingOf } from "./broker.ts";
import { type Backup, FakeDynamoDB } from "./fake-dynamodb.ts";
import { Lambda } from "./lambda.ts";
import { Queue } from "./queue.ts";
import { type Aws, servicesOf } from "./services.ts";

export type CloudWitness = Pick<Aws, "onPublish"> & { onCommit(change: Change): void };

async function ask(api: Hono, route: string, body: string): Promise<HttpResponse> {
  const headers = { "content-length": String(Buffer.byteLength(body)) };
  const reply = await api.request(`https://api.invalid/v1/${route}`, { method: "POST", headers, body });
  return { status: reply.status, payload: await reply.text() };
}

/** The stack: the real handlers, wired as `infra/` wires them. */
export class Cloud {
  readonly table: FakeDynamoDB;
  readonly broker: Broker;
  /** The handlers with no delays and no faults, for the checks to look through. */
  direct: { services: Services; api: Hono };
  readonly #openDirect: () => Cloud["direct"];
  readonly #queues: Queue[];
  readonly #api: Lambda<Hono>;
  readonly #workers: Record<"reconcile" | "ingest" | "sweep" | "enroll", Lambda<Services>>;

  constructor(sim: Simulation, { onPublish, onCommit }: CloudWitness) {
    const { scheduler, random } = sim;
    this.table = new FakeDynamoDB((pk, item) => {
      if (pk === keys.head.pk) onCommit(JSON.parse(item.body?.S ?? ""));
    });
    // In a fleet this small, only a stall would otherwise make `reconcile` save its place.
    const hasTime = (): boolean => !sim.strikes("late");
    const shards = new Queue(sim, 4, (event) =>
      this.#workers.reconcile.invoke((services) => reconcileBatch(services, event, hasTime)),
    );
    const events = new Queue(sim, 2, (event) =>
      this.#workers.ingest.invoke((services) => ingestBatch(services, event)),
    );
    this.#queues = [shards, events];
    this.broker = new Broker(sim, (event) => events.send(JSON.stringify(event)));

    const aws = { table: this.table, shards, broker: this.broker, onPublish };
    const worker = (name: string): Lambda<Services> => new Lambda(sim, name, (call) => servicesOf(sim, aws, call));
    this.#workers = {
      reconcile: worker("reconcile"),
      ingest: worker("ingest"),
      sweep: worker("sweep"),
      enroll: worker("enroll"),
    };
    this.#api = new Lambda(sim, "api", (call) => operatorApp(servicesOf(sim, aws, call), { caller: () => "operator" }));

    this.#openDirect = () => {
      const services = servicesOf(sim, aws, async (_, effect) => effect());
      return { services, api: operatorApp(services, { caller: () => "checker" }) };
    };
    this.direct = this.#openDirect();

    const eachMinute = (): void => {
      scheduler.after(60_000, eachMinute);
      this.#workers.sweep
        .invoke((services) => sweep(services, hasTime))
        .catch((error) => sim.trace?.(`the sweep failed: ${error}`));
    };
    scheduler.after(random.between(0, 60_000), eachMinute, scheduler.world);
  }

  get isIdle(): boolean {
    return this.#queues.every(({ isEmpty }) => isEmpty);
  }

  request(route: string, body: string): Promise<HttpResponse> {
    return this.#api
      .invoke((api) => ask(api, route, body))
      .catch(() => ({ status: 502, payload: "the function died" }));
  }

  async look<R extends Route>(route: R, body: RequestOf<R>): Promise<Replies[R]> {
    return JSON.parse((await ask(this.direct.api, route, JSON.stringify(body))).payload);
  }

  /** The change that enrolment ends in. Its tokens and certificates need real cryptography, which has no virtual time. */
  async enroll(name: string): Promise<void> {
    await this.#workers.enroll.invoke((services) => {
      const thing = isLegacy(name) ? undefined : thingOf(name);
      const enrollment = { certificateId: name, thing, key: name, at: services.now() };
      const edit = { type: "enroll", name, enrollment, properties: { site: "north" }, facts: {} } as const;
      return commit(services, { id: name, by: "", devices: [name], draft: (present) => prepareEdits(present, [edit]) });
    });
  }

  /** The stack is deployed onto the restored table. Its queues and the devices' connections stay. */
  restore(backup: Backup): void {
    this.table.restore(backup);
    this.direct = this.#openDirect();
    for (const lambda of [this.#api, ...Object.values(this.#workers)]) lambda.replace();
  }
}
