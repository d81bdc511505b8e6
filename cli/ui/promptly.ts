import { Unavailable } from "../client.ts";

const patienceMs = 8000;

/** For a small read. A page that is told that its data is stale is better off than one that waits. */
export async function promptly<T>(read: (signal: AbortSignal) => Promise<T>): Promise<T> {
  try {
    return await read(AbortSignal.timeout(patienceMs));
  } catch (error) {
    if (!(error instanceof Unavailable)) throw error;
    throw new Unavailable(error.message.replace(/: Th\w+ operation was aborted.*/, ""), { cause: error });
  }
}
