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
const keyOf = (item: Item | undefined): [pk: string, sk: string] => [item?.pk?.S ?? "", item?.sk?.S ?? ""];

function holds(term: string, item: Item | undefined, values: Item = {}): boolean {
  if (term === "attribute_not_exists(pk)") return item === undefined;
  const [, name, operator, value] = /^(\w+) (<?=) (:\w+)$/.exec(term) ?? [];
  if (!name || !value || !values[value]) throw new Error(`the fake table cannot evaluate ${term}`);
  return operator === "=" ? item?.[name]?.S === values[value].S : Number(item?.[name]?.N) <= Number(values[value].N);
}

/** One table in memory, as much of it as the store uses. It refuses any request that it would have to guess at. */
export class FakeDynamoDB {
  #partitions = new Map<string, Map<string, Item>>();

  constructor(private readonly onPut: (pk: string, item: Item) => void = () => {}) {}

  /** DynamoDB may always do less than was asked for, and `most` makes it. A batch may be done in any order. */
  execute(command: unknown, most = Number.POSITIVE_INFINITY, backwards = false): object {
    if (command instanceof QueryCommand) return this.#query(command.input, most);
    if (command instanceof BatchGetItemCommand) return this.#batchGet(command.input, most, backwards);
    if (command instanceof PutItemCommand) return this.#put(command.input);
    if (!(command instanceof DeleteItemCommand)) throw new Error("the fake table does not know this command");
    const [pk, sk] = keyOf(command.input.Key);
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
    const passes = ConditionExpression?.split(" OR ").some((term) => holds(term, item, ExpressionAttributeValues));
    if (passes === false) throw awsError("ConditionalCheckFailedException");
  }

  #put({ Item: item = {}, ...condition }: PutItemInput): object {
    const [pk, sk] = keyOf(item);
    if (Buffer.byteLength(item.body?.S ?? "") > itemBytes) throw awsError("ValidationException");
    const before = this.item(pk, sk);
    this.#check(condition, before);
    this.#partitions.set(pk, (this.#partitions.get(pk) ?? new Map()).set(sk, item));
    // The SDK repeats a request whose answer was lost.
    if (before !== item) this.onPut(pk, item);
    return {};
  }

  #batchGet({ RequestItems = {} }: BatchGetItemInput, most: number, backwards: boolean): object {
    const [table = "", { Keys: asked = [], ConsistentRead } = {}] = Object.entries(RequestItems)[0] ?? [];
    if (!ConsistentRead) throw new Error("the fake table has only consistent reads");
    const keys = backwards ? asked.toReversed() : asked;
    const hasDuplicate = new Set(keys.map((key) => keyOf(key).join("\n"))).size < keys.length;
    if (keys.length > 100 || hasDuplicate) throw awsError("ValidationException");
    const items = keys
      .slice(0, most)
      .map((key) => this.item(...keyOf(key)))
      .filter(Boolean);
    const left = keys.length > most ? { [table]: { Keys: keys.slice(most) } } : {};
    return { Responses: { [table]: items }, UnprocessedKeys: left };
  }

  #query(input: QueryInput, most: number): object {
    if (!input.ConsistentRead) throw new Error("the fake table has only consistent reads");
    if (input.KeyConditionExpression !== keyCondition) throw new Error("the fake table does not know this query");
    const text = (name: string): string => input.ExpressionAttributeValues?.[name]?.S ?? "";
    const [first, last, after] = [text(":first"), text(":last"), keyOf(input.ExclusiveStartKey)[1]];
    const partition = this.#partitions.get(text(":pk"));
    const keys = [...(partition?.keys() ?? [])].filter((sk) => sk >= first && sk <= last && sk > after).sort();
    const limit = Math.min(input.Limit ?? most, most);
    const items = keys.slice(0, limit).map((sk) => partition?.get(sk));
    // A full page names its last key, even if nothing follows it.
    const end = items.length === limit ? items.at(-1) : undefined;
    return { Items: items, LastEvaluatedKey: end && { pk: end.pk, sk: end.sk } };
  }
}
