import { readFileSync } from "node:fs";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { compileConstraint } from "../../core/constraint/compile.ts";
import { ValidationError } from "../../core/util/errors.ts";
import { corpus, shared } from "../support/shared.ts";

const properties = { site: "berlin", cpus: 4, camera: true, zones: ["a", "b"], fw: "1.10.0", note: 'say "hi" && go' };

test.each([
  ["site == berlin", true],
  ["site=berlin", true],
  ["site != berlin", false],
  ["missing != berlin", false],
  ["!(missing == berlin)", true],
  ["cpus>=4&&cpus<4.5", true],
  ["cpus > 10", false],
  ["camera == true", true],
  ["zones == b", true],
  ['site in "lisbon, berlin"', true],
  ["fw in [1.9.0,2.0.0)", true],
  ["fw in (1.10.0,INFINITY)", false],
  ["site == berlin || cpus == 1 && camera == false", true],
  ["(site == berlin OR cpus == 1) AND camera == false", false],
  ['note == "say \\"hi\\" && go"', true],
  ["constructor != x", false],
])("%s is %s", (source, expected) => {
  expect(compileConstraint(source)(properties)).toBe(expected);
});

test.each([
  ["site ==", 8, "expected a value"],
  ["site berlin", 6, "expected one of"],
  ["a == 1 && (b == 2", 11, "never closed"],
  ['a == "open', 6, "never closed"],
  ["cpus < many", 8, "needs a number"],
  ["a == 1 b == 2", 8, "expected && or ||"],
  [`${"(".repeat(40)}a == 1${")".repeat(40)}`, 33, "limit of 32"],
])("%s is refused at column %i", (source, column, cause) => {
  expect(() => compileConstraint(source)).toThrow(
    expect.objectContaining({ column, message: expect.stringContaining(cause) }),
  );
});

test("an expression is compiled once", () => {
  expect(compileConstraint("a == 1")).toBe(compileConstraint("a == 1"));
});

test("any text either compiles or is refused", () => {
  const pieces = fc.constantFrom(...'a 1 1.2.3 == != < in && || !( ( ) [ ] , " \\ é INFINITY'.split(" "), " ");
  const outcome = (source) => {
    try {
      return typeof compileConstraint(source)(properties) === "boolean";
    } catch (error) {
      return error instanceof ValidationError;
    }
  };
  fc.assert(fc.property(fc.string({ unit: pieces }), outcome), { seed: 1, numRuns: 3000 });
});

describe.skipIf(!shared)("Open Horizon's own cases", () => {
  const cases = (file) => JSON.parse(readFileSync(corpus(file), "utf8"));
  const verdict = ({ constraint, properties = {} }) => {
    try {
      return compileConstraint(constraint)(properties);
    } catch (error) {
      if (error instanceof ValidationError) return "invalid";
      throw error;
    }
  };

  test("every result agrees", () => {
    const all = cases("horizon-constraints.json");
    expect(all.length).toBeGreaterThan(50);
    expect(all.filter((one) => verdict(one) !== one.expect)).toEqual([]);
  });

  test("every valid expression parses", () => {
    const all = cases("horizon-constraints-valid.json");
    expect(all.length).toBeGreaterThan(5);
    expect(all.filter((one) => verdict(one) === "invalid")).toEqual([]);
  });
});
