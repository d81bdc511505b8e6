import { reconnectDelay } from "../../device-agent/cloud/connection.ts";
import type { SignedChannel } from "../../device-agent/trust/signed-channel.ts";
import type { Broker, Session } from "../cloud/broker.ts";
import type { Process } from "../scheduler.ts";
import type { Simulation } from "../simulation.ts";

/** MQTT declares a connection dead after one and a half keep-alive intervals. */
const keepAliveTimeoutMs = 90_000;

/** Simulates an agent's MQTT client, which reconnects with a clean session whenever its connection drops. */
export class Uplink {
  #open: { session: Session; isCut: boolean } | undefined;
  #failures = 0;

  constructor(
    private readonly sim: Simulation,
    private readonly broker: Broker,
    private readonly device: { name: string; canConnect(): boolean; onSend(payload: string, isCarried: boolean): void },
    private readonly owner: Process,
    private readonly listener: SignedChannel,
  ) {
    sim.scheduler.after(sim.random.between(50, 250), () => this.#connect(), owner);
  }

  /** Drops all further messages. Each end may take until its keep-alive timeout to notice. */
  cut(): void {
    const { scheduler, random } = this.sim;
    const open = this.#open;
    if (!open || open.isCut) return;
    open.isCut = true;
    scheduler.after(random.spread(1, keepAliveTimeoutMs), open.session.close, scheduler.world);
    scheduler.after(random.spread(1, keepAliveTimeoutMs), () => this.#closed(open.session), this.owner);
  }

  /** The agent destroys its socket before it stops anything, so that only the broker may be slow to notice. */
  close(): void {
    this.cut();
    this.#closed(this.#open?.session);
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
      ? this.broker.connect(this.device.name, socket, this.listener.will(nonce))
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
        this.device.onSend(payload, carries());
        if (carries()) session.send(payload);
      },
      disconnect: (reason) => this.sim.fail("errors", `${this.device.name} gave up its connection: ${reason}`),
    });
  }

  #closed(session: Session | undefined): void {
    if (!session || this.#open?.session !== session) return;
    this.#open = undefined;
    this.sim.trace?.("loses its connection");
    this.listener.closed("the connection was closed");
    this.#connectSoon();
  }
}
