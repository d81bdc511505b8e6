import * as z from "zod";
import { ValidationError } from "../../util/errors.ts";
import { checkedBy, Text } from "../../validation/scalars.ts";
import { parseDuration } from "../../validation/units.ts";
import { Plain } from "./template.ts";

const Port = z.int().min(1).max(65_535);

const Interval = Text.transform(
  checkedBy((text: string) => {
    if (parseDuration(text) < 100) throw new ValidationError("must be at least 100ms");
  }),
);

export const OnUnhealthy = z.enum(["restart", "report"]);

export const Healthcheck = z
  .strictObject({
    /** As in Compose, and unlike a workload's command, one string is run by the container's shell. */
    command: z
      .preprocess(
        (value) => (typeof value === "string" ? ["sh", "-c", value] : value),
        z.array(Plain).min(1, "needs a program to run"),
      )
      .optional(),
    http: z
      .strictObject({
        port: Port,
        path: Plain.pipe(z.string().regex(/^\/[!-~]*$/, "must start with / and be percent-encoded")).optional(),
      })
      .optional(),
    tcp: Port.optional(),
    /** Runs the image's own HEALTHCHECK. */
    fromImage: z.literal(true).optional(),
    interval: Interval.optional(),
    timeout: Interval.optional(),
    retries: z.int().min(1).optional(),
    startPeriod: Text.transform(checkedBy(parseDuration)).optional(),
    onUnhealthy: OnUnhealthy.optional(),
  })
  .refine(
    ({ command, http, tcp, fromImage }) => [command, http, tcp, fromImage].filter(Boolean).length === 1,
    "needs exactly one of command, http, tcp or fromImage",
  );
