import {
  BatchGetItemCommand,
  type BatchGetItemInput,
  DeleteItemCommand,
  PutItemCommand,
  type PutItemInput,
  QueryCommand,
  type QueryInput,
} from "@aws-sdk/client-dynamodb";
import type { Attributes as Item } from "../../functions/store/attributes.ts";

type Condition = Pick<PutItemInput, "ConditionExpression" | "ExpressionAttributeValues">;
export type Backup = ReadonlyMap<string, ReadonlyMap<string, Item>>;

const itemBytes = 400 * 1024;
const keyCondition = "pk = :pk AND sk BETWEEN :first AND :last";

export const awsError = (name: string): Error => Object.assign(new Error(name), { name });
const readKey = (item: Item | undefined): [pk: string, sk: string] => [item?.pk?.S ?? "", item?.sk?.S ?? ""];

function evaluateCondition(term: string, item: Item | undefined, values: Item = {}): boolean {
  if (term === "attribute_not_exists(tag)") return item?.tag === undefined;
  const [, name, operator, value] = /^(\w+) (<?=) (:\w+)$/.exec(term) ?? [];
  if (!name || !value || !values[value]) throw new Error(`the fake table cannot evaluate ${term}`);
  return operator === "=" ? item?.[name]?.S === values[value].S : Number(item?.[name]?.N) <= Number(values[value].N);
}

/** An in-memory table with the features that the store uses. It rejects any request that it does not fully support. */
export class FakeDynamoDB {
  #partitions = new Map<string, Map<string, Item>>();

  constructor(private readonly onPut: (pk: string, item: Item) => void = () => {}) {}

  /** `maxItems` simulates a short page or a partial batch, and `backwards` a batch that is processed out of order. */
  execute(command: unknown, maxItems = Number.POSITIVE_INFINITY, backwards = false): object {
    if (command instanceof QueryCommand) return this.#query(command.input, maxItems);
    if (command instanceof BatchGetItemCommand) return this.#batchGet(command.input, maxItems, backwards);
    if (command instanceof PutItemCommand) return this.#put(command.input);
    if (!(command instanceof DeleteItemCommand)) throw new Error("the fake table does not support this command");
    const [pk, sk] = readKey(command.input.Key);
    this.#check(command.input, this.item(pk, sk));
    this.#partitions.get(pk)?.delete(sk);
    return {};
  }

  item(pk: string, sk: string): Item | undefined {
    return this.#partitions.get(pk)?.get(sk);
  }

  backup(): Backup {
    return new Map([...this.#partitions].map(([pk, items]) => [pk, new Map(items)]));
  }

  restore(backup: Backup): void {
    this.#partitions = new Map([...backup].map(([pk, items]) => [pk, new Map(items)]));
  }

  #check({ ConditionExpression, ExpressionAttributeValues }: Condition, item: Item | undefined): void {
    const passes = ConditionExpression?.split(" OR ").some((term) =>
      evaluateCondition(term, item, ExpressionAttributeValues),
    );
    if (passes === false) throw awsError("ConditionalCheckFailedException");
  }

  #put({ Item: item = {}, ...condition }: PutItemInput): object {
    const [pk, sk] = readKey(item);
    if (Buffer.byteLength(item.body?.S ?? "") > itemBytes) throw awsError("ValidationException");
    const before = this.item(pk, sk);
    this.#check(condition, before);
    this.#partitions.set(pk, (this.#partitions.get(pk) ?? new Map()).set(sk, item));
    // The SDK repeats a request whose answer was lost.
    if (before !== item) this.onPut(pk, item);
    return {};
  }

  #batchGet({ RequestItems = {} }: BatchGetItemInput, maxItems: number, backwards: boolean): object {
    const [table = "", { Keys: asked = [], ConsistentRead } = {}] = Object.entries(RequestItems)[0] ?? [];
    if (!ConsistentRead) throw new Error("the fake table has only consistent reads");
    const keys = backwards ? asked.toReversed() : asked;
    const hasDuplicate = new Set(keys.map((key) => readKey(key).join("\n"))).size < keys.length;
    if (keys.length > 100 || hasDuplicate) throw awsError("ValidationException");
    const items = keys
      .slice(0, maxItems)
      .map((key) => this.item(...readKey(key)))
      .filter(Boolean);
    const left = keys.length > maxItems ? { [table]: { Keys: keys.slice(maxItems) } } : {};
    return { Responses: { [table]: items }, UnprocessedKeys: left };
  }

  #query(input: QueryInput, maxItems: number): object {
    if (!input.ConsistentRead) throw new Error("the fake table has only consistent reads");
    if (input.KeyConditionExpression !== keyCondition) throw new Error("the fake table does not support this query");
    const text = (name: string): string => input.ExpressionAttributeValues?.[name]?.S ?? "";
    const [first, last, after] = [text(":first"), text(":last"), readKey(input.ExclusiveStartKey)[1]];
    const partition = this.#partitions.get(text(":pk"));
    const keys = [...(partition?.keys() ?? [])].filter((sk) => sk >= first && sk <= last && sk > after).sort();
    const limit = Math.min(input.Limit ?? maxItems, maxItems);
    const items = keys.slice(0, limit).map((sk) => partition?.get(sk));
    // A full page has a `LastEvaluatedKey`, even if no item follows it.
    const end = items.length === limit ? items.at(-1) : undefined;
    return { Items: items, LastEvaluatedKey: end && { pk: end.pk, sk: end.sk } };
  }
}
