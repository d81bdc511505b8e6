import type { Container } from "./container.ts";
import type { ContainerRef, Engine } from "./engine.ts";

type Round = { workloads: Set<string>; containers: Promise<Container[]> };

/** Knows which containers each workload has, and looks at those of many workloads in one call. */
export class Observer {
  readonly #workloadOf = new Map<string, string>();
  #listed = false;
  #gathering: Round | undefined;
  #previous: Promise<unknown> = Promise.resolve();

  constructor(private readonly engine: Engine) {}

  note({ id, workload }: ContainerRef): void {
    this.#workloadOf.set(id, workload);
  }

  /** For when a container may exist whose id was never heard. */
  doubt(): void {
    this.#listed = false;
  }

  /** Only adds: a listing may be older than a container. Gives the workloads that have one. */
  async survey(): Promise<string[]> {
    const refs = await this.engine.list();
    for (const ref of refs) this.note(ref);
    return refs.map(({ workload }) => workload);
  }

  /** The answer is from after the question. */
  async look(workload: string): Promise<Container[]> {
    this.#gathering ??= this.#nextRound();
    const { workloads, containers } = this.#gathering;
    workloads.add(workload);
    return (await containers).filter((container) => container.workload === workload);
  }

  #nextRound(): Round {
    const workloads = new Set<string>();
    const containers = this.#previous.then(() => {
      this.#gathering = undefined;
      return this.#inspect(workloads);
    });
    this.#previous = containers.catch(() => undefined);
    return { workloads, containers };
  }

  async #inspect(workloads: ReadonlySet<string>): Promise<Container[]> {
    if (!this.#listed) {
      this.#listed = true;
      await this.survey().catch((error) => {
        this.doubt();
        throw error;
      });
    }
    const ids = [...this.#workloadOf].flatMap(([id, workload]) => (workloads.has(workload) ? [id] : []));
    const containers = ids.length > 0 ? await this.engine.inspect(ids) : [];
    const present = new Set(containers.flatMap(({ members }) => members));
    for (const id of ids) if (!present.has(id)) this.#workloadOf.delete(id);
    return containers;
  }
}
