import { join } from "node:path";
import { Worker } from "node:worker_threads";
import { assembly } from "./template.ts";

const runtime = `
const { parentPort, workerData } = require("node:worker_threads");
const realNow = Date.now;
let ahead = 0;
Date.now = () => realNow() + ahead;
const loaded = import(workerData.file);
parentPort.on("message", async ({ event, remainingMs, aheadMs }) => {
  ahead = aheadMs;
  try {
    const result = await (await loaded)[workerData.handler](event, { getRemainingTimeInMillis: () => remainingMs });
    parentPort.postMessage({ result });
  } catch (error) {
    parentPort.postMessage({ error: String(error) });
  }
});`;

/** Runs a function's bundled asset as Lambda does: with its own variables, and one event at a time in each instance. */
export function lambdaFunction({ Metadata }, { Handler, Timeout, Environment }, env, log) {
  const [file, handler] = Handler.split(".");
  const workerData = { file: join(assembly, Metadata["aws:asset:path"], `${file}.mjs`), handler };
  const [idle, all] = [[], new Set()];

  function coldStart() {
    const worker = new Worker(runtime, {
      eval: true,
      workerData,
      env: { ...env, ...Environment.Variables },
      stdout: true,
      stderr: true,
    });
    for (const stream of [worker.stdout, worker.stderr]) stream.on("data", (chunk) => log.push(String(chunk)));
    all.add(worker);
    return worker;
  }

  return {
    invoke(event, { remainingMs = Timeout * 1000, aheadMs = 0 } = {}) {
      const worker = idle.pop() ?? coldStart();
      return new Promise((resolve, reject) => {
        const timedOut = () => reject(new Error("Task timed out"));
        worker.once("exit", timedOut).once("message", ({ result, error }) => {
          worker.off("exit", timedOut);
          // The reply of an instance can arrive while it is being killed.
          if (all.has(worker)) idle.push(worker);
          if (error) reject(new Error(error));
          else resolve(result);
        });
        worker.postMessage({ event, remainingMs, aheadMs });
      });
    },

    /** Ends every instance where it stands, as a time-out does. */
    async kill() {
      const workers = [...all];
      idle.length = 0;
      all.clear();
      await Promise.all(workers.map((worker) => worker.terminate()));
    },
  };
}
