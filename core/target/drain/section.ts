import type { SectionController } from "../target.ts";

/** Deleting a device drains it first. */
export const drainSection: SectionController = {
  name: "drain",
  compute: ({ phase, drain }) => ({ drain: phase === "deleting" ? { ...drain, retire: true } : drain }),
  digestFields: ({ drain }) => ({ drain }),
  toSpec: ({ drain }) => drain,
};
