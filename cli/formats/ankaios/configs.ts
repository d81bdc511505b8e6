import Handlebars from "handlebars";
import { sameValue } from "../../../core/util/digest.ts";
import { errorMessage, ValidationError } from "../../../core/util/errors.ts";

const mostRepeats = 100_000;

const sizeOf = (value: unknown): number =>
  typeof value === "string" || (typeof value === "object" && value) ? Object.keys(value).length : 0;
const holds = (value: unknown): boolean => (typeof value === "object" ? sizeOf(value) > 0 : Boolean(value));

/** What the Rust library behind Ankaios has built in. The last argument of each is this library's own. */
const helpers: Record<string, (...args: unknown[]) => unknown> = {
  eq: (a, b) => sameValue(a, b),
  ne: (a, b) => !sameValue(a, b),
  gt: (a, b) => Number(a) > Number(b),
  gte: (a, b) => Number(a) >= Number(b),
  lt: (a, b) => Number(a) < Number(b),
  lte: (a, b) => Number(a) <= Number(b),
  and: (...args) => args.slice(0, -1).every(holds),
  or: (...args) => args.slice(0, -1).some(holds),
  not: (value) => !holds(value),
  len: sizeOf,
};

/** Renders a template as Ankaios does: an unknown variable is an error, and nothing is escaped. */
export function render(template: string, values: Record<string, unknown>): string {
  const engine = Handlebars.create();
  const each = engine.helpers.each as (this: unknown, ...args: unknown[]) => string;
  let repeats = 0;
  engine.registerHelper("each", function (this: unknown, items: unknown, options: unknown) {
    repeats += Object.keys(items ?? {}).length;
    if (repeats > mostRepeats) throw new Error("its loops repeat more than 100,000 times");
    return each.call(this, items, options);
  });
  engine.registerHelper(helpers);
  engine.unregisterHelper("log");
  engine.registerPartial("indent", ({ content }: { content?: unknown }) => `${String(content).replace(/\n$/, "")}\n`);
  // Ankaios writes `list.2` where this library wants `list.[2]`.
  const spelled = template.replace(/\{\{[^{}]*\}\}/g, (tag) => tag.replace(/(?<=[\w\]])\.(\d+)(?![\w-])/g, ".[$1]"));
  try {
    return engine.compile(spelled, { noEscape: true, strict: true })(values);
  } catch (error) {
    throw new ValidationError(`its template fails: ${errorMessage(error).replace(/\s+/g, " ")}`);
  }
}
