import * as z from "zod";

/** What an operator has said of one workload on one device. It lasts for as long as the workload is placed there. */
export const Order = z.object({
  stopped: z.boolean().optional(),
  /** Carried out once. Ids are the control plane's time, so that they still rise after a restore of the table. */
  action: z.object({ id: z.number(), kind: z.enum(["start", "restart", "pull"]) }).optional(),
  /** A lock file does not hold off the present inputs. */
  forced: z.boolean().optional(),
});
export type Order = z.infer<typeof Order>;

export const Drain = z.object({
  /** Counted on the device, from when it first hears this id. */
  force: z.object({ id: z.number(), afterMs: z.number() }).optional(),
  /** The device is being deleted: its target is empty, and its jobs are waited for before they go. */
  retire: z.boolean().optional(),
});
export type Drain = z.infer<typeof Drain>;

export type Command = "stop" | "start" | "restart" | "pull";

export function withCommand(order: Order | undefined, command: Command, now: number): Order {
  // The last action stays beside a stop, for its id. A stop goes before it.
  if (command === "stop") return { ...order, stopped: true };
  const id = Math.max(now, (order?.action?.id ?? 0) + 1);
  return { ...order, stopped: undefined, action: { id, kind: command } };
}
