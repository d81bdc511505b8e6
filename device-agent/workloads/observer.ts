import type { Container } from "./container.ts";
import type { ContainerRef, Engine } from "./engine.ts";

type Batch = { workloads: Set<string>; containers: Promise<Container[]> };

/** Tracks which containers belong to each workload, and batches the inspections of many workloads into one call. */
export class Observer {
  readonly #workloadById = new Map<string, string>();
  #listed = false;
  #openBatch: Batch | undefined;
  #previous: Promise<unknown> = Promise.resolve();

  constructor(private readonly engine: Engine) {}

  track({ id, workload }: ContainerRef): void {
    this.#workloadById.set(id, workload);
  }

  /** Forces a listing before the next inspection. Call it when a container may exist whose ID is not known. */
  invalidate(): void {
    this.#listed = false;
  }

  /**
   * Returns the workloads that have a container. It never forgets an ID, because the listing may be older than a
   * container that has just been created.
   */
  async relist(): Promise<string[]> {
    const refs = await this.engine.list();
    for (const ref of refs) this.track(ref);
    return refs.map(({ workload }) => workload);
  }

  /** Never returns the result of an inspection that began before this call. */
  async inspect(workload: string): Promise<Container[]> {
    this.#openBatch ??= this.#scheduleBatch();
    const { workloads, containers } = this.#openBatch;
    workloads.add(workload);
    return (await containers).filter((container) => container.workload === workload);
  }

  #scheduleBatch(): Batch {
    const workloads = new Set<string>();
    const containers = this.#previous.then(() => {
      this.#openBatch = undefined;
      return this.#inspectBatch(workloads);
    });
    this.#previous = containers.catch(() => undefined);
    return { workloads, containers };
  }

  async #inspectBatch(workloads: ReadonlySet<string>): Promise<Container[]> {
    if (!this.#listed) {
      this.#listed = true;
      await this.relist().catch((error) => {
        this.invalidate();
        throw error;
      });
    }
    const ids = [...this.#workloadById].flatMap(([id, workload]) => (workloads.has(workload) ? [id] : []));
    const containers = ids.length > 0 ? await this.engine.inspect(ids) : [];
    const present = new Set(containers.flatMap(({ members }) => members));
    for (const id of ids) if (!present.has(id)) this.#workloadById.delete(id);
    return containers;
  }
}
