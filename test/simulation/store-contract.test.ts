import { BatchGetItemCommand, PutItemCommand } from "@aws-sdk/client-dynamodb";
import { describe, expect, test } from "vitest";
import * as z from "zod";
import { dynaliteOverHttp } from "../../bench/fleet/dynalite.ts";
import { Table } from "../../functions/store/table.ts";
import { createTable, openDatabase, tableClientFor, tableName } from "../../local/emulators/dynamodb.ts";
import { FakeDynamoDB } from "../../simulation/cloud/fake-dynamodb.ts";

function fake(most) {
  const table = new FakeDynamoDB();
  return { send: async (command) => table.execute(command, most) };
}

async function created(client) {
  await createTable(client);
  return client;
}

const kind = { schema: z.unknown() };
const key = (sk, pk = "p") => ({ kind, pk, sk });

describe.each([
  ["dynalite, through the SDK", async () => created(await dynaliteOverHttp())],
  ["dynalite, as drover local reaches it", () => created(tableClientFor(openDatabase()))],
  ["the simulation's table", () => fake()],
  ["the simulation's table, giving short answers", () => fake(3)],
])("%s", (_, open) => {
  const openTable = async () => new Table(await open(), tableName);

  test("a conditional put needs the current etag, or no item, and a repeat of it succeeds", async () => {
    const table = await openTable();
    expect(await table.putIfMatch(key("a"), 1, "no such tag")).toBe(false);
    expect(await table.putIfMatch(key("a"), 1, undefined)).toBe(true);
    const first = await table.get(key("a"));
    expect(await table.putIfMatch(key("a"), 1, undefined)).toBe(true);
    expect(await table.putIfMatch(key("a"), 2, undefined)).toBe(false);
    expect(await table.putIfMatch(key("a"), 2, first.etag)).toBe(true);
    expect(await table.putIfMatch(key("a"), 3, first.etag)).toBe(false);
    expect(await table.get(key("a"))).toMatchObject({ key: key("a"), body: 2 });
  });

  test("a delete leaves an item that was written since it was read", async () => {
    const table = await openTable();
    await table.put(key("a"), 1);
    const stale = await table.get(key("a"));
    await table.put(key("a"), 2);
    await table.delete(stale);
    const fresh = await table.get(key("a"));
    expect(fresh.body).toBe(2);
    await table.delete(fresh);
    await table.delete(fresh);
    expect(await table.get(key("a"))).toBeUndefined();
  });

  test("a delete up to a rank leaves a higher one, and an item with none", async () => {
    const table = await openTable();
    const ranks = { none: undefined, below: 9, level: 10, above: 100 };
    for (const [sk, rank] of Object.entries(ranks)) await table.put(key(sk), sk, rank);
    for (const sk of [...Object.keys(ranks), "absent"]) await table.deleteUpTo(key(sk), 10);
    expect((await table.all({ kind, pk: "p", first: "a", last: "z" })).map(({ body }) => body)).toEqual([
      "above",
      "none",
    ]);
  });

  test("a read sees every write that ended before it began, whatever was read during that write", async () => {
    const table = await openTable();
    const range = { kind, pk: "p", first: "a", last: "c" };
    const read = async () => [(await table.all(range)).map(({ body }) => body), (await table.get(key("c")))?.body];
    for (let turn = 0; turn < 20; turn++) {
      const writing = table.put(key("c"), turn);
      for (let tick = 0; tick < turn % 5; tick++) await new Promise(setImmediate);
      await Promise.all([read(), writing]);
      expect(await read()).toEqual([[turn], turn]);
    }
    await table.delete(await table.get(key("c")));
    expect(await read()).toEqual([[], undefined]);
  });

  test("a query gives one partition's range in order, and a full page names its last key", async () => {
    const table = await openTable();
    for (const sk of ["b#2", "a", "b#10", "c", "b#1", "b#Z", "d"]) await table.put(key(sk), sk);
    await table.put(key("b#3", "other"), "");
    const range = { kind, pk: "p", first: "b#1", last: "c" };
    expect((await table.all(range)).map(({ body }) => body)).toEqual(["b#1", "b#10", "b#2", "b#Z", "c"]);
    expect(await table.page(range, 2, "b#2")).toMatchObject({ items: [{ body: "b#Z" }, { body: "c" }], last: "c" });
    expect(await table.page(range, 2, "b#Z")).toMatchObject({ items: [{ body: "c" }], last: undefined });
  });

  test("a batch answers in order, with gaps, past a hundred keys", async () => {
    const table = await openTable();
    const keys = Array.from({ length: 130 }, (_, i) => key(`k${i}`));
    for (const i of [0, 99, 129]) await table.put(keys[i], i);
    const bodies = (await Promise.all(keys.map((each) => table.get(each)))).map((item) => item?.body);
    expect(bodies).toEqual(keys.map((_, i) => ([0, 99, 129].includes(i) ? i : undefined)));
  });

  test("an item over 400 KB, a batch over a hundred keys and a repeated key are refused, and a large body goes in slices", async () => {
    const client = await open();
    const attributes = (sk) => ({ pk: { S: "p" }, sk: { S: sk } });
    const body = "x".repeat(420_000);
    const put = new PutItemCommand({ TableName: tableName, Item: { ...attributes("a"), body: { S: body } } });
    const Keys = Array.from({ length: 101 }, (_, i) => attributes(`k${i}`));
    const batch = new BatchGetItemCommand({ RequestItems: { [tableName]: { Keys, ConsistentRead: true } } });
    const twice = { Keys: [attributes("a"), attributes("a")], ConsistentRead: true };
    for (const command of [put, batch, new BatchGetItemCommand({ RequestItems: { [tableName]: twice } })])
      await expect(client.send(command)).rejects.toMatchObject({ name: "ValidationException" });
    await new Table(client, tableName).put(key("a"), body);
    expect((await new Table(client, tableName).get(key("a"))).body).toBe(body);
  });
});
