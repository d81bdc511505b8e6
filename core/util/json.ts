import type * as z from "zod";

/** Returns undefined if the text is not JSON, or does not fit the schema. */
export function decode<T>(schema: z.ZodType<T>, text: string): T | undefined {
  try {
    return schema.parse(JSON.parse(text));
  } catch {
    return undefined;
  }
}
