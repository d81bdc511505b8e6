import * as z from "zod";
import { Document } from "../../core/documents/kinds.ts";
import { exitCodes } from "../../terminal/exit-codes.ts";
import { printValue } from "../output/print.ts";

/**
 * Some fields are converted before they are validated. This maps the resulting JSON type to the others that are
 * accepted.
 */
const shorthands: Record<string, string[]> = {
  string: ["number", "boolean"],
  number: ["string"],
  array: ["string"],
  object: ["array"],
};

export function documentSchema(): object {
  return z.toJSONSchema(Document, {
    io: "input",
    target: "draft-7",
    unrepresentable: "any",
    override({
      zodSchema: {
        _zod: { def },
      },
      jsonSchema,
    }) {
      const others = def.type === "pipe" && def.in._zod.def.type === "transform" && shorthands[String(jsonSchema.type)];
      if (others) Object.assign(jsonSchema, { type: [jsonSchema.type, ...others] });
    },
  });
}

export async function run(): Promise<number> {
  printValue("json", documentSchema(), () => []);
  return exitCodes.done;
}
