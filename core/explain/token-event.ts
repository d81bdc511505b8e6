import * as z from "zod";

/** Tokens are not part of the catalog, so their history is kept beside the change log and uses no change numbers. */
export const TokenEvent = z.object({
  token: z.string().describe("The token's id."),
  action: z.enum(["create", "revoke"]),
  at: z.string(),
  by: z.string(),
  afterChange: z.int().describe("The latest change at that time."),
  uses: z.number(),
  expires: z.string(),
  device: z.string().nullable(),
  replace: z.boolean(),
});
export type TokenEvent = z.infer<typeof TokenEvent>;
