import type { Calls, Overview } from "../../console/protocol.ts";
import { listWaves } from "../../core/documents/deployment/rollout-policy.ts";
import { hasEnded } from "../../core/rollout/shown.ts";
import { compareText } from "../../core/util/records.ts";
import type { Client } from "../client/client.ts";
import { withShortTimeout } from "./short-timeout.ts";

type Read = Omit<Overview, "read">;

const devicesPerSecond = 200;
const minIntervalMs = 2000;

export async function readOverview(client: Client): Promise<Read> {
  // The small read goes first, so that an unreachable control plane is noticed quickly.
  const first = await withShortTimeout((signal) => client.call("query/deployments", {}, signal));
  const rest = first.next === undefined ? [] : (await client.all("query/deployments", { page: first.next })).items;
  const [{ head, items: devices }, { items: rollouts }] = await Promise.all([
    client.all("query/fleet", {}),
    client.call("query/rollouts", {}),
  ]);
  const deployments = [...first.items, ...rest].map(({ name, where, devices, priority, workloads, rollout }) => {
    const waves = rollout ? listWaves(rollout).map(String) : [];
    return { name, where, devices, priority, workloads: Object.keys(workloads), waves };
  });
  return { head, devices: devices.sort((a, b) => compareText(a.name, b.name)), deployments, rollouts };
}

/**
 * The interval grows with the fleet, so that the cost per second is constant. Each unfinished rollout adds one read of
 * the fleet.
 */
function intervalFor({ devices, rollouts }: Read): number {
  const unfinished = rollouts.filter(({ state }) => !hasEnded(state));
  return Math.max(minIntervalMs, (1000 * devices.length * (1 + unfinished.length)) / devicesPerSecond);
}

/** Caches the overview, so that any number of browser tabs cause at most one read of the fleet per interval. */
export class SharedOverview {
  #last: { overview: Overview; at: number; epoch: number } | undefined;
  #reading: Promise<{ overview: Overview; at: number; epoch: number }> | undefined;
  #epoch = 0;

  constructor(
    private readonly read: () => Promise<Read>,
    private readonly now = (): number => Date.now(),
  ) {}

  /** Also invalidates a read that is in progress, because it may have read the changed devices already. */
  expire(): void {
    this.#epoch++;
  }

  async get({ has, fresh }: Calls["overview"]["request"]): Promise<Calls["overview"]["reply"]> {
    let last = this.#last;
    if (!last || fresh || last.epoch !== this.#epoch || this.now() - last.at >= intervalFor(last.overview)) {
      const epoch = this.#epoch;
      this.#reading ??= this.read()
        .then((read) => {
          this.#last = {
            overview: { ...read, read: (this.#last?.overview.read ?? Date.now()) + 1 },
            at: this.now(),
            epoch,
          };
          return this.#last;
        })
        .finally(() => {
          this.#reading = undefined;
        });
      last = await this.#reading;
    }
    const { overview, at, epoch } = last;
    const everyMs = epoch === this.#epoch ? intervalFor(overview) : minIntervalMs;
    return { overview: overview.read === has ? undefined : overview, ageMs: this.now() - at, everyMs };
  }
}
