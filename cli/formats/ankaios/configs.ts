import Handlebars from "handlebars";
import { sameValue } from "../../../core/util/digest.ts";
import { errorMessage, ValidationError } from "../../../core/util/errors.ts";

const maxIterations = 100_000;

const countItems = (value: unknown): number =>
  typeof value === "string" || (typeof value === "object" && value) ? Object.keys(value).length : 0;
const isTruthy = (value: unknown): boolean => (typeof value === "object" ? countItems(value) > 0 : Boolean(value));

/**
 * The built-in helpers of the Rust Handlebars library that Ankaios uses. The JavaScript library passes an options
 * object as the last argument, which `and` and `or` must drop.
 */
const helpers: Record<string, (...args: unknown[]) => unknown> = {
  eq: (a, b) => sameValue(a, b),
  ne: (a, b) => !sameValue(a, b),
  gt: (a, b) => Number(a) > Number(b),
  gte: (a, b) => Number(a) >= Number(b),
  lt: (a, b) => Number(a) < Number(b),
  lte: (a, b) => Number(a) <= Number(b),
  and: (...args) => args.slice(0, -1).every(isTruthy),
  or: (...args) => args.slice(0, -1).some(isTruthy),
  not: (value) => !isTruthy(value),
  len: countItems,
};

/** Renders a template as Ankaios does: an unknown variable is an error, and nothing is escaped. */
export function render(template: string, values: Record<string, unknown>): string {
  const engine = Handlebars.create();
  const each = engine.helpers.each as (this: unknown, ...args: unknown[]) => string;
  let iterations = 0;
  engine.registerHelper("each", function (this: unknown, items: unknown, options: unknown) {
    iterations += Object.keys(items ?? {}).length;
    if (iterations > maxIterations) throw new Error("its loops repeat more than 100,000 times");
    return each.call(this, items, options);
  });
  engine.registerHelper(helpers);
  engine.unregisterHelper("log");
  engine.registerPartial("indent", ({ content }: { content?: unknown }) => `${String(content).replace(/\n$/, "")}\n`);
  // Ankaios indexes a list as `list.2`, while the JavaScript library requires `list.[2]`.
  const spelled = template.replace(/\{\{[^{}]*\}\}/g, (tag) => tag.replace(/(?<=[\w\]])\.(\d+)(?![\w-])/g, ".[$1]"));
  try {
    return engine.compile(spelled, { noEscape: true, strict: true })(values);
  } catch (error) {
    throw new ValidationError(`cannot render the template: ${errorMessage(error).replace(/\s+/g, " ")}`);
  }
}
