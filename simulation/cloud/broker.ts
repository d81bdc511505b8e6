import { AnswerMessage, decode } from "../../core/protocol/messages.ts";
import { thingName, topicsOf } from "../../core/protocol/topics.ts";
import type { IngestEvent } from "../../functions/ingest.ts";
import type { Process } from "../scheduler.ts";
import type { Simulation } from "../simulation.ts";
import { summaryOf } from "./summary.ts";

export const stack = "sim";

/** The device's end of a connection. */
export type Socket = { owner: Process; receive(payload: string): void; drop(): void };
export type Session = { send(payload: string): void; close(): void };

/** IoT Core and its two rules. Messages can be lost; they and presence events can come twice, late and out of order. */
export class Broker {
  readonly revoked = new Set<string>();
  /** The devices whose latest report got lost, or the answer that asked for it again. */
  readonly unheard = new Set<string>();
  readonly #sessions = new Map<string, Session & { socket: Socket }>();
  readonly #versions = new Map<string, number>();

  constructor(
    private readonly sim: Simulation,
    private readonly emit: (event: IngestEvent) => void,
  ) {}

  connect(device: string, socket: Socket): Session | undefined {
    if (this.revoked.has(device)) return undefined;
    this.disconnect(device);
    const clientId = thingName(stack, device);
    const versionNumber = (this.#versions.get(device) ?? -1) + 1;
    this.#versions.set(device, versionNumber);
    const announce = (eventType: string): void => {
      const timestamp = this.sim.time() + this.sim.random.between(-120_000, 120_000);
      const event = { kind: "presence", clientId, eventType, versionNumber, timestamp } as const;
      this.#carry(() => this.#emit(event, `${device} ${eventType} (${versionNumber})`));
    };
    const session = {
      socket,
      send: (payload: string) => this.#report(device, payload),
      close: () => {
        if (this.#sessions.get(device) !== session) return;
        this.#sessions.delete(device);
        announce("disconnected");
      },
    };
    this.#sessions.set(device, session);
    announce("connected");
    return session;
  }

  disconnect(device: string): void {
    const session = this.#sessions.get(device);
    session?.close();
    if (session) this.sim.scheduler.after(10, session.socket.drop, session.socket.owner);
  }

  publish(device: string, payload: string): void {
    const socket = this.#sessions.get(device)?.socket;
    const isLost = !socket || this.sim.strikes("lost");
    this.sim.trace?.(`to ${device}${isLost ? ", lost" : ""}: ${summaryOf(payload)}`);
    if (!isLost) this.#carry(() => socket.receive(payload), socket.owner);
    else if (socket && decode(AnswerMessage, payload)?.current === false) this.unheard.add(device);
  }

  #report(device: string, text: string): void {
    const isLost = this.sim.strikes("lost");
    this.sim.trace?.(`sends${isLost ? ", lost" : ""}: ${summaryOf(text)}`);
    if (isLost) return void this.unheard.add(device);
    this.unheard.delete(device);
    const topic = topicsOf(stack, thingName(stack, device)).report;
    this.#carry(() => this.emit({ kind: "report", topic, payload: Buffer.from(text).toString("base64") }));
  }

  #emit(event: IngestEvent, text: string): void {
    this.sim.trace?.(text);
    this.emit(event);
  }

  #carry(arrive: () => void, owner = this.sim.scheduler.world): void {
    const { scheduler, random } = this.sim;
    scheduler.after(this.sim.strikes("late") ? random.spread(50, 90_000) : random.between(10, 60), arrive, owner);
    if (this.sim.strikes("repeated")) scheduler.after(random.spread(10, 90_000), arrive, owner);
  }
}
