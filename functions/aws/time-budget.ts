import type { Context } from "aws-lambda";

/** Work that is paged stops after this much CPU time, so that the next change or report never waits long behind it. */
const cpuBudgetMs = 2000;
/** This leaves enough time to finish a page of devices, and to save how far the work has come. */
const reserveMs = 10_000;

/** Returns a function that says whether an invocation may begin another page of its work. */
export function timeBudget(context: Pick<Context, "getRemainingTimeInMillis">): () => boolean {
  const began = process.cpuUsage();
  return () => {
    const { user, system } = process.cpuUsage(began);
    return (user + system) / 1000 < cpuBudgetMs && context.getRemainingTimeInMillis() > reserveMs;
  };
}
