import { encodeWill } from "../../core/protocol/encode.ts";
import { reconnectDelay, type SessionListener } from "../../device-agent/cloud/connection.ts";
import type { Broker, Session } from "../cloud/broker.ts";
import type { Process } from "../scheduler.ts";
import type { Simulation } from "../simulation.ts";

/** One and a half keep-alives. */
const noticeMs = 90_000;

/** An agent's MQTT client: it connects again and again, with a clean session each time. */
export class Uplink {
  #open: { session: Session; isCut: boolean } | undefined;
  #failures = 0;

  constructor(
    private readonly sim: Simulation,
    private readonly broker: Broker,
    private readonly device: { name: string; canConnect(): boolean; onSend(payload: string): void },
    private readonly owner: Process,
    private readonly listener: SessionListener,
  ) {
    sim.scheduler.after(sim.random.between(50, 250), () => this.#connect(), owner);
  }

  /** Nothing gets through from now on. Either end may take until its keep-alive to notice. */
  cut(): void {
    const { scheduler, random } = this.sim;
    const open = this.#open;
    if (!open || open.isCut) return;
    open.isCut = true;
    scheduler.after(random.spread(1, noticeMs), open.session.close, scheduler.world);
    scheduler.after(random.spread(1, noticeMs), () => this.#closed(open.session), this.owner);
  }

  get isConnected(): boolean {
    return this.#open?.isCut === false;
  }

  #connectSoon(): void {
    this.sim.scheduler.after(reconnectDelay(++this.#failures), () => this.#connect(), this.owner);
  }

  #connect(): void {
    const carries = (): boolean => this.#open?.session === session && this.isConnected;
    const socket = {
      owner: this.owner,
      receive: (payload: string) => carries() && this.listener.received(payload),
      drop: () => this.#closed(session),
    };
    const nonce = this.sim.random.hex(32);
    const session = this.device.canConnect()
      ? this.broker.connect(this.device.name, socket, encodeWill(nonce))
      : undefined;
    if (!session) {
      this.#connectSoon();
      return;
    }
    this.#open = { session, isCut: false };
    this.#failures = 0;
    this.listener.opened({
      nonce,
      send: (payload) => {
        this.device.onSend(payload);
        if (carries()) session.send(payload);
      },
      leave: (reason) => this.sim.fail("errors", `${this.device.name} was turned away: ${reason}`),
    });
  }

  #closed(session: Session | undefined): void {
    if (!session || this.#open?.session !== session) return;
    this.#open = undefined;
    this.sim.trace?.("loses its link");
    this.listener.closed("the connection was closed");
    this.#connectSoon();
  }
}
