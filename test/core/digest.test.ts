import { expect, test } from "vitest";
import { canonicalJson, sameValue } from "../../core/util/digest.ts";

const scalars = [undefined, null, Number.NaN, 0, -0, 1, "1", "", false];
const lists = [[], [undefined], [null], [1, 2], [2, 1], [[1]]];
const records = [{}, { a: undefined }, { a: null }, { a: 1, b: 2 }, { b: 2, a: 1 }, { a: {} }, { toString: 1 }];

test("two values are the same exactly if their canonical JSON is", () => {
  const values = [...scalars, ...lists, ...records];
  for (const a of values)
    for (const b of values) expect(sameValue(a, b), JSON.stringify([a, b])).toBe(canonicalJson(a) === canonicalJson(b));
});
