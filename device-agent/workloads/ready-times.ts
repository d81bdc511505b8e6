import { classifyWorkload } from "../../core/protocol/condition.ts";
import type { WorkloadReport } from "../../core/protocol/status.ts";

/** Remembers since when each workload has been `Ready`, on the monotonic clock. A new run starts from zero. */
export class ReadyTimes {
  #ready = new Map<string, { run: string; since: number }>();

  /** Must be called whenever a row changes. */
  update(rows: readonly WorkloadReport[], now: number): void {
    const ready = new Map<string, { run: string; since: number }>();
    for (const row of rows) {
      const [known, run] = [this.#ready.get(row.name), `${row.hash} ${row.run}`];
      if (classifyWorkload(row).type === "Ready") ready.set(row.name, known?.run === run ? known : { run, since: now });
      // A row is pending only until the next inspection, which may well find the same run.
      else if (known && row.state === "pending") ready.set(row.name, known);
    }
    this.#ready = ready;
  }

  since(workload: string): number | undefined {
    return this.#ready.get(workload)?.since;
  }
}
