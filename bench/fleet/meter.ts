import type { DynamoDBClient } from "@aws-sdk/client-dynamodb";
import type { Attributes as Item } from "../../functions/store/attributes.ts";

type Output = { Items?: Item[]; Responses?: Record<string, Item[]> };
type Input = { Item?: Item; Key?: Item; RequestItems?: Record<string, { Keys: Item[] }> };

export const noUsage = {
  writes: 0,
  writeUnits: 0,
  reads: 0,
  readUnits: 0,
  down: 0,
  targets: 0,
  up: 0,
  presence: 0,
  enqueued: 0,
};
export type Usage = typeof noUsage;

const itemBytes = (item: Item = {}): number =>
  Object.entries(item).reduce((sum, [name, { S, N }]) => sum + Buffer.byteLength(name + (S ?? N)), 0);
const units = (bytes: number, step: number): number => Math.max(Math.ceil(bytes / step), 1);

/**
 * Counts written items, read calls, and the capacity units that DynamoDB would bill. Every read is strongly consistent.
 */
export function meter(client: DynamoDBClient, usage: Usage): void {
  client.middlewareStack.add(
    (next) => async (args) => {
      const input = args.input as Input;
      const written = [input.Item ?? input.Key ?? []].flat();
      usage.writes += written.length;
      for (const item of written) usage.writeUnits += units(itemBytes(item), 1024);
      if (written.length > 0) return next(args);
      const result = await next(args);
      const { Items, Responses = {} } = result.output as Output;
      const found = Object.values(Responses).flat();
      const missing = (Object.values(input.RequestItems ?? {})[0]?.Keys.length ?? 0) - found.length;
      const sizes = Items ? [Items.reduce((sum, item) => sum + itemBytes(item), 0)] : found.map(itemBytes);
      usage.reads++;
      usage.readUnits += sizes.reduce((sum, bytes) => sum + units(bytes, 4096), missing);
      return result;
    },
    { step: "initialize" },
  );
}
