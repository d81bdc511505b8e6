import {
  BatchGetItemCommand,
  type BatchGetItemInput,
  DeleteItemCommand,
  PutItemCommand,
  type PutItemInput,
  QueryCommand,
  type QueryInput,
} from "@aws-sdk/client-dynamodb";
import { byChangePrefix, type Attributes as Item } from "../../functions/store/attributes.ts";

type Condition = Pick<PutItemInput, "ConditionExpression" | "ExpressionAttributeValues">;
export type Backup = ReadonlyMap<string, ReadonlyMap<string, Item>>;

const itemBytes = 400 * 1024;
const keyCondition = "pk = :pk AND sk BETWEEN :first AND :last";

const activityCondition = "pk = :pk AND touched BETWEEN :since AND :last";

/** Returns the first index at which `holds` is true, given that it is then true to the end. */
function lowerBound<T>(values: readonly T[], holds: (value: T) => boolean): number {
  let [low, high] = [0, values.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (holds(values[middle] as T)) high = middle;
    else low = middle + 1;
  }
  return low;
}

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
  readonly #sorted = new Map<string, string[]>();
  /** Every version of each tracked item, in the order of the activity index. */
  readonly #written = new Map<string, Item[]>();
  /** Returns the stamp from which on the activity index does not list writes yet. */
  indexHorizon = (): string => "~";

  constructor(private readonly onPut: (pk: string, item: Item) => void = () => {}) {}

  /** `maxItems` simulates a short page or a partial batch, and `backwards` a batch that is processed out of order. */
  execute(command: unknown, maxItems = Number.POSITIVE_INFINITY, backwards = false): object {
    if (command instanceof QueryCommand) return this.#query(command.input, maxItems);
    if (command instanceof BatchGetItemCommand) return this.#batchGet(command.input, maxItems, backwards);
    if (command instanceof PutItemCommand) return this.#put(command.input);
    if (!(command instanceof DeleteItemCommand)) throw new Error("the fake table does not support this command");
    const [pk, sk] = readKey(command.input.Key);
    this.#check(command.input, this.item(pk, sk));
    const keys = this.#partitions.get(pk)?.delete(sk) ? this.#sorted.get(pk) : undefined;
    keys?.splice(
      lowerBound(keys, (key) => key >= sk),
      1,
    );
    return {};
  }

  item(pk: string, sk: string): Item | undefined {
    return this.#partitions.get(pk)?.get(sk);
  }

  /** Returns an item's text, also if that is stored in slices. */
  readBody({ body, tag }: Item): string {
    const slices = [...(this.#partitions.get(`overflow#${tag?.S}`)?.values() ?? [])];
    return body?.S ?? Buffer.from(slices.map((slice) => JSON.parse(slice.body?.S ?? "")).join(""), "base64").toString();
  }

  backup(): Backup {
    return new Map([...this.#partitions].map(([pk, items]) => [pk, new Map(items)]));
  }

  restore(backup: Backup): void {
    this.#partitions = new Map([...backup].map(([pk, items]) => [pk, new Map(items)]));
    for (const derived of [this.#sorted, this.#written]) derived.clear();
    for (const [pk, items] of this.#partitions) for (const item of items.values()) this.#index(pk, item);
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
    const keys = before ? undefined : this.#sorted.get(pk);
    keys?.splice(
      lowerBound(keys, (key) => key > sk),
      0,
      sk,
    );
    if (before !== item && item.touched) this.#index(pk, item);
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

  /** Sorting a large partition for every query would take longer than the handlers do. */
  #sortedKeys(pk: string): string[] {
    const keys = this.#sorted.get(pk) ?? [...(this.#partitions.get(pk)?.keys() ?? [])].sort();
    this.#sorted.set(pk, keys);
    return keys;
  }

  #queryActivity(input: QueryInput, limit: number): object {
    if (input.ConsistentRead || input.KeyConditionExpression !== activityCondition)
      throw awsError("ValidationException");
    const { ":pk": pk, ":since": since, ":last": last } = input.ExpressionAttributeValues ?? {};
    const position = (item: Item | undefined): string => `${item?.touched?.S ?? ""} ${item?.sk?.S ?? ""}`;
    const [after, visibleBefore] = [position(input.ExclusiveStartKey), this.indexHorizon()];
    const written = this.#written.get(pk?.S ?? "") ?? [];
    const found: Item[] = [];
    for (
      let at = lowerBound(written, (item) => (item.touched?.S ?? "") >= (since?.S ?? ""));
      at < written.length && found.length < limit;
      at++
    ) {
      const { pk, sk, touched } = written[at] as Required<Item>;
      const stamp = touched?.S ?? "";
      if (stamp > (last?.S ?? "")) break;
      const time = stamp.startsWith(byChangePrefix) ? stamp.slice(byChangePrefix.length) : stamp;
      const isVisible = this.item(...readKey(written[at])) === written[at] && time < visibleBefore;
      if (isVisible && position(written[at]) > after) found.push({ pk, sk, touched } as Item);
    }
    return { Items: found, LastEvaluatedKey: found.length === limit ? found.at(-1) : undefined };
  }

  #query(input: QueryInput, maxItems: number): object {
    const limit = Math.min(input.Limit ?? maxItems, maxItems);
    if (input.IndexName) return this.#queryActivity(input, limit);
    if (input.KeyConditionExpression !== keyCondition) throw new Error("the fake table does not support this query");
    const text = (name: string): string => input.ExpressionAttributeValues?.[name]?.S ?? "";
    const [pk, first, last, start] = [text(":pk"), text(":first"), text(":last"), input.ExclusiveStartKey?.sk?.S];
    const [keys, isForward] = [this.#sortedKeys(pk), input.ScanIndexForward !== false];
    const from = lowerBound(keys, (sk) => sk >= first && !(isForward && start !== undefined && sk <= start));
    const to = lowerBound(keys, (sk) => sk > last || (!isForward && start !== undefined && sk >= start));
    const page = isForward
      ? keys.slice(from, Math.min(to, from + limit))
      : keys.slice(Math.max(from, to - limit), to).reverse();
    const items = page.map((sk) => this.item(pk, sk));
    // A full page has a `LastEvaluatedKey`, even if no item follows it.
    const end = items.length === limit ? items.at(-1) : undefined;
    return { Items: items, LastEvaluatedKey: end && { pk: end.pk, sk: end.sk } };
  }

  #index(pk: string, item: Item): void {
    const written = this.#written.get(pk) ?? [];
    const position = ({ touched, sk }: Item): string => `${touched?.S} ${sk?.S}`;
    if (item.touched)
      written.splice(
        lowerBound(written, (other) => position(other) > position(item)),
        0,
        item,
      );
    const hasManyOld = written.length > 1000 + 2 * (this.#partitions.get(pk)?.size ?? 0);
    this.#written.set(
      pk,
      hasManyOld ? written.filter((version) => this.item(...readKey(version)) === version) : written,
    );
  }
}
