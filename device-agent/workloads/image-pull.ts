import type { WorkloadSpec } from "./desired.ts";
import type { Engine } from "./engine.ts";

/** One workload's pull. It runs beside the workload's steps, as it touches no container. */
export class ImagePull {
  ready = false;
  #running: AbortController | undefined;

  constructor(
    private readonly engine: Engine,
    private readonly onEnd: (failure?: { error: unknown }) => void,
  ) {}

  /** Does nothing if it is under way. */
  begin(spec: WorkloadSpec, always: boolean): void {
    if (this.#running) return;
    const pull = new AbortController();
    this.#running = pull;
    const end = (failure?: { error: unknown }): void => {
      if (pull.signal.aborted) return;
      this.#running = undefined;
      this.ready = !failure;
      this.onEnd(failure);
    };
    this.engine.ensureImages(spec, always, pull.signal).then(
      () => end(),
      (error) => end({ error }),
    );
  }

  cancel(): void {
    this.#running?.abort();
    this.#running = undefined;
  }

  forget(): void {
    this.cancel();
    this.ready = false;
  }
}
