import { type AttributeValue, DeleteItemCommand, PutItemCommand, QueryCommand } from "@aws-sdk/client-dynamodb";
import { digestText } from "../../core/util/digest.ts";
import { retry } from "../../core/util/retry.ts";
import {
  type Activity,
  type Attributes,
  activityIndex,
  type Key,
  type TableClient,
  toAttributes,
  toKey,
  toStamp,
  toWriteStamp,
} from "./attributes.ts";
import { BatchReader } from "./batch-reader.ts";
import {
  currentFormat,
  type Item,
  parseItem,
  type Range,
  type RawItem,
  serializeItem,
  type TypedKey,
  type TypedRange,
} from "./item-kind.ts";
import { maxInlineBytes, Overflow, sliceRange } from "./overflow.ts";

/** If `last` is set there may be more items, and it is the `after` of the next page. */
type QueryPage<T> = { items: T[]; last?: string };

/** Another writer changed the item first. It is safe to repeat the whole step. */
export class WriteConflictError extends Error {
  override name = "WriteConflictError";

  constructor({ pk, sk }: Key) {
    super(`${pk} ${sk} was changed by another writer`);
  }
}

async function conditionHeld(write: Promise<unknown>): Promise<boolean> {
  try {
    await write;
    return true;
  } catch (error) {
    if (error instanceof Error && error.name === "ConditionalCheckFailedException") return false;
    throw error;
  }
}

/** All access to DynamoDB. Bodies are JSON of any size, reads are strongly consistent by default, and each write is of one item. */
export class Table {
  readonly #overflow = new Overflow(this);
  readonly #batchReader: BatchReader;

  constructor(
    private readonly client: TableClient,
    private readonly name: string,
    private readonly now: () => number = Date.now,
  ) {
    this.#batchReader = new BatchReader(client, name);
  }

  /** Calls that are made together share one request, but are not a snapshot. */
  async get<T>(key: TypedKey<T>): Promise<Item<T> | undefined> {
    const raw = await this.getRaw(key);
    return raw && parseItem(key.kind, raw);
  }

  async getRaw(key: Key): Promise<RawItem | undefined> {
    const attributes = await this.#batchReader.get(key);
    return attributes && this.#toRawItem(attributes);
  }

  /** Lists the tracked items of a partition that were written at `since` or later. The index can lag behind the table. */
  async activity(pk: string, since: number, limit: number, after?: Activity, prefix = ""): Promise<Activity[]> {
    const found: Activity[] = [];
    let start = after && ({ ...toAttributes(after), touched: { S: prefix + after.stamp } } as Attributes | undefined);
    do {
      const reply = await this.client.send(
        new QueryCommand({
          TableName: this.name,
          IndexName: activityIndex.name,
          KeyConditionExpression: "pk = :pk AND touched BETWEEN :since AND :last",
          ExpressionAttributeValues: {
            ":pk": { S: pk },
            ":since": { S: prefix + toStamp(since) },
            ":last": { S: `${prefix}~` },
          },
          ExclusiveStartKey: start,
          Limit: limit - found.length,
        }),
      );
      for (const item of reply.Items ?? [])
        found.push({ ...toKey(item), stamp: item.touched?.S?.slice(prefix.length) ?? "" });
      start = reply.LastEvaluatedKey;
    } while (start && found.length < limit);
    return found;
  }

  async rawPage(range: Range, limit?: number, after?: string): Promise<QueryPage<RawItem>> {
    const reply = await this.client.send(
      new QueryCommand({
        TableName: this.name,
        KeyConditionExpression: "pk = :pk AND sk BETWEEN :first AND :last",
        ExpressionAttributeValues: { ":pk": { S: range.pk }, ":first": { S: range.first }, ":last": { S: range.last } },
        ExclusiveStartKey: after === undefined ? undefined : toAttributes({ pk: range.pk, sk: after }),
        ConsistentRead: !range.mayBeStale,
        ScanIndexForward: range.newestFirst ? false : undefined,
        Limit: limit,
      }),
    );
    const items = await Promise.all(reply.Items?.map((item) => this.#toRawItem(item)) ?? []);
    return { items, last: reply.LastEvaluatedKey?.sk?.S };
  }

  async allRaw(range: Range): Promise<RawItem[]> {
    const items: RawItem[] = [];
    let after: string | undefined;
    do {
      const page = await this.rawPage(range, undefined, after);
      items.push(...page.items);
      after = page.last;
    } while (after !== undefined);
    return items;
  }

  async page<T>(range: TypedRange<T>, limit?: number, after?: string): Promise<QueryPage<Item<T>>> {
    const { items, last } = await this.rawPage(range, limit, after);
    return { items: items.map((raw) => parseItem(range.kind, raw)), last };
  }

  async all<T>(range: TypedRange<T>): Promise<Item<T>[]> {
    return (await this.allRaw(range)).map((raw) => parseItem(range.kind, raw));
  }

  /** Writes unconditionally, so the item must be immutable or one whose last writer may win. `rank` is for `deleteUpTo`.
   * Returns its etag. */
  async put<T>(key: TypedKey<T>, body: NoInfer<T>, rank?: number): Promise<string> {
    const item = await this.#toAttributes(key, body, rank);
    await this.client.send(new PutItemCommand({ TableName: this.name, Item: item }));
    return item.tag?.S ?? "";
  }

  /** Writes only if the item has this etag or, with no etag, does not exist. Returns whether it wrote. */
  async putIfMatch<T>(key: TypedKey<T>, body: NoInfer<T>, etag: string | undefined, rank?: number): Promise<boolean> {
    const item = await this.#toAttributes(key, body, rank);
    // The SDK repeats a request whose response was lost, and that repeat must not look like a lost race.
    const command = new PutItemCommand({
      TableName: this.name,
      Item: item,
      ConditionExpression: `${etag ? "tag = :expected" : "attribute_not_exists(tag)"} OR tag = :written`,
      ExpressionAttributeValues: { ":written": { S: item.tag?.S ?? "" }, ...(etag && { ":expected": { S: etag } }) },
    });
    return conditionHeld(this.client.send(command));
  }

  /** Does nothing if the item was written with a higher rank. */
  async putUnlessNewer<T>(key: TypedKey<T>, body: NoInfer<T>, rank: number): Promise<void> {
    const command = new PutItemCommand({
      TableName: this.name,
      Item: await this.#toAttributes(key, body, rank),
      ConditionExpression: "attribute_not_exists(tag) OR ranked <= :given",
      ExpressionAttributeValues: { ":given": { N: String(rank) } },
    });
    await conditionHeld(this.client.send(command));
  }

  /** Reads, modifies and writes an item, and retries on a conflict. If `modify` returns its argument, nothing is written. */
  update<T, R extends T | undefined>(key: TypedKey<T>, modify: (body: T | undefined) => R | Promise<R>): Promise<R> {
    const attempt = async (): Promise<R> => {
      const item = await this.get(key);
      const body = await modify(item?.body);
      if (body === undefined || body === item?.body || (await this.putIfMatch<T>(key, body, item?.etag))) return body;
      throw new WriteConflictError(key);
    };
    const retryIf = (error: Error): boolean => error instanceof WriteConflictError;
    return retry(attempt, { attempts: 30, minDelayMs: 2, maxDelayMs: 200, retryIf });
  }

  /** Does nothing if the item has been written since it was read. */
  delete({ key, etag }: { key: Key; etag: string }): Promise<void> {
    return this.#deleteIf(key, "tag = :given", { S: etag });
  }

  /** Deletes without a read. Does nothing if the item was written with a higher rank, or with none. */
  deleteUpTo(key: Key, rank: number): Promise<void> {
    return this.#deleteIf(key, "ranked <= :given", { N: String(rank) });
  }

  /** Deletes an item with its slices, if it has any. With `rank`, it is like `deleteUpTo`. */
  async deleteWhole({ key, etag, isSliced }: RawItem, rank?: number): Promise<void> {
    const slices = isSliced ? await this.allRaw(sliceRange(etag)) : [];
    for (const item of [...slices, { key, etag }])
      await (rank === undefined ? this.delete(item) : this.deleteUpTo(item.key, rank));
  }

  async #deleteIf(key: Key, condition: string, given: AttributeValue): Promise<void> {
    const command = new DeleteItemCommand({
      TableName: this.name,
      Key: toAttributes(key),
      ConditionExpression: condition,
      ExpressionAttributeValues: { ":given": given },
    });
    await conditionHeld(this.client.send(command));
  }

  async #toAttributes<T>(key: TypedKey<T>, body: T, rank: number | undefined): Promise<Attributes> {
    const text = JSON.stringify(serializeItem(key.kind, body));
    const etag = digestText(text);
    const item: Attributes = { ...toAttributes(key), format: { N: String(currentFormat(key.kind)) }, tag: { S: etag } };
    if (rank !== undefined) item.ranked = { N: String(rank) };
    if (key.kind.isTracked)
      item.touched = { S: (key.stampPrefix ?? "") + toWriteStamp(this.now(), etag, key.kind.activityHint?.(body)) };
    if (Buffer.byteLength(text) <= (key.kind.maxInlineBytes ?? maxInlineBytes)) return { ...item, body: { S: text } };
    await this.#overflow.write(etag, text, rank);
    return item;
  }

  async #toRawItem(item: Attributes): Promise<RawItem> {
    const etag = item.tag?.S ?? "";
    const text = item.body?.S ?? (await this.#overflow.read(etag));
    return { key: toKey(item), etag, format: Number(item.format?.N ?? 1), text, isSliced: !item.body };
  }
}
