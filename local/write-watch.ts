import { EventEmitter, once } from "node:events";
import type { Writes } from "../functions/services.ts";
import { type Database, writtenBy } from "./database.ts";

/** Counts the writes to a table whose only writer is this process. */
export function watchingWrites(database: Database): { database: Database; writes: Writes } {
  const written = new EventEmitter().setMaxListeners(0);
  let count = 0;
  const announce = (): void => {
    count++;
    written.emit("write");
  };
  return {
    database(action, input) {
      const reply = database(action, input);
      return writtenBy(action, input).length > 0 ? reply.finally(announce) : reply;
    },
    writes: {
      count: () => count,
      async beyond(seen, ms) {
        if (count === seen) await once(written, "write", { signal: AbortSignal.timeout(ms) }).catch(() => {});
      },
    },
  };
}
