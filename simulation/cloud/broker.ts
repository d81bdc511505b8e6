import { deviceTopics, possibleThingNames } from "../../core/protocol/topics.ts";
import type { IngestEvent } from "../../functions/ingest/router.ts";
import type { Process } from "../scheduler.ts";
import type { Simulation } from "../simulation.ts";
import { summarizeMessage } from "./summary.ts";

export const stack = "sim";
export const lateWillMs = 30_000;

/** The device's end of a connection. */
export type Socket = { owner: Process; receive(payload: string): void; drop(): void };
export type Session = { send(payload: string): void; close(): void };

/** Every other gateway has a thing name of release 0.1.0, as in a fleet that has been upgraded. */
export const isLegacy = (device: string): boolean => /[02468]$/.test(device);

export function toThingName(device: string): string {
  return possibleThingNames(stack, device)[Number(isLegacy(device))] ?? "";
}

/** IoT Core and its two rules. Messages, wills and presence events can be lost, repeated, late or out of order. */
export class Broker {
  readonly revoked = new Set<string>();
  /** A fault that affects every message for as long as it is set. */
  forcedFault: "willsLost" | "willsLate" | "eventsLost" | "reportsLost" | undefined;
  /** Until this time, the broker accepts no connections and passes on no messages. */
  downUntil = 0;
  readonly #sessions = new Map<string, Session & { socket: Socket }>();
  readonly #versions = new Map<string, number>();

  constructor(
    private readonly sim: Simulation,
    private readonly emit: (event: IngestEvent) => void,
  ) {}

  connect(device: string, socket: Socket, will: string): Session | undefined {
    if (this.revoked.has(device) || this.#isDown()) return undefined;
    this.disconnect(device);
    const versionNumber = (this.#versions.get(device) ?? -1) + 1;
    this.#versions.set(device, versionNumber);
    const emitPresence = (eventType: string): void => {
      const text = `${device} ${eventType} (${versionNumber})`;
      const isLost = this.sim.strikes("lost") || this.forcedFault === "eventsLost";
      const timestamp = this.sim.time() + this.sim.cloudClockErrorMs + this.sim.random.between(-120_000, 120_000);
      const event = { kind: "presence", clientId: toThingName(device), eventType, versionNumber, timestamp } as const;
      if (isLost) this.sim.trace?.(`lost: ${text}`);
      else this.#deliver(() => this.#emit(event, text));
    };
    const session = {
      socket,
      send: (payload: string) => this.#report(device, payload),
      close: () => {
        if (this.#sessions.get(device) !== session) return;
        this.#sessions.delete(device);
        const publishWill = (): void => this.#report(device, will);
        if (this.forcedFault === "willsLate")
          this.sim.scheduler.after(lateWillMs, publishWill, this.sim.scheduler.world);
        else if (this.forcedFault !== "willsLost") publishWill();
        emitPresence("disconnected");
      },
    };
    this.#sessions.set(device, session);
    emitPresence("connected");
    return session;
  }

  isConnected(device: string): boolean {
    return this.#sessions.has(device);
  }

  disconnect(device: string): void {
    const session = this.#sessions.get(device);
    session?.close();
    if (session) this.sim.scheduler.after(10, session.socket.drop, session.socket.owner);
  }

  publish(device: string, payload: string): void {
    const socket = this.#sessions.get(device)?.socket;
    const isLost = !socket || this.sim.strikes("lost");
    this.sim.trace?.(`to ${device}${isLost ? ", lost" : ""}: ${summarizeMessage(payload)}`);
    if (!isLost) this.#deliver(() => socket.receive(payload), socket.owner);
  }

  #isDown(): boolean {
    return this.sim.scheduler.now < this.downUntil;
  }

  #report(device: string, text: string): void {
    this.forward(deviceTopics(stack, toThingName(device)).report, text);
  }

  /** The IoT rule puts every message on a report topic on the ingest queue, also the control plane's own heartbeat. */
  forward(topic: string, text: string): void {
    const isLost = this.sim.strikes("lost") || this.forcedFault === "reportsLost" || this.#isDown();
    this.sim.trace?.(`sends${isLost ? ", lost" : ""}: ${summarizeMessage(text)}`);
    if (isLost) return;
    this.#deliver(() => this.emit({ kind: "report", topic, payload: Buffer.from(text).toString("base64") }));
  }

  #emit(event: IngestEvent, text: string): void {
    this.sim.trace?.(text);
    this.emit(event);
  }

  #deliver(arrive: () => void, owner = this.sim.scheduler.world): void {
    const { scheduler, random } = this.sim;
    scheduler.after(this.sim.strikes("late") ? random.spread(50, 90_000) : random.between(10, 60), arrive, owner);
    if (this.sim.strikes("repeated")) scheduler.after(random.spread(10, 90_000), arrive, owner);
  }
}
