import * as z from "zod";

/** Increases only for a change that an older reader could not ignore. Readers ignore unknown fields and message types. */
export const protocolVersion = 1;

export const Version = z.literal(protocolVersion);

export const Count = z
  .int()
  .min(0)
  .max(2 ** 48);

/** A name, a hash or a nonce. */
export const ShortText = z.string().max(64);
