import * as z from "zod";

export const contextFormat = 1;

/** Where a control plane is, and how to prove who is calling. */
export const ContextFile = z.object({
  format: z.literal(contextFormat),
  kind: z.literal("local"),
  url: z.url({ protocol: /^https$/ }),
  ca: z.string(),
  token: z.string(),
});
export type ContextFile = z.infer<typeof ContextFile>;
