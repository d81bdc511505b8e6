import * as z from "zod";

export const contextFormat = 1;

const common = { format: z.literal(contextFormat), url: z.string() };

/** Says where a control plane is and how to authenticate to it. A context for AWS contains no credentials. */
export const ContextFile = z.discriminatedUnion("kind", [
  z.object({ ...common, kind: z.literal("local"), ca: z.string(), token: z.string() }),
  z.object({
    ...common,
    kind: z.literal("aws"),
    stack: z.string(),
    region: z.string(),
    profile: z.string().optional(),
  }),
]);
export type ContextFile = z.infer<typeof ContextFile>;
