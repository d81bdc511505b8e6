import * as z from "zod";

export const PropertyValue = z.union([z.string(), z.number(), z.boolean(), z.array(z.string())]);
export type PropertyValue = z.infer<typeof PropertyValue>;

/** The key-value pairs that constraints and templates are evaluated against. */
export const Properties = z.record(z.string(), PropertyValue);
export type Properties = Readonly<z.infer<typeof Properties>>;
