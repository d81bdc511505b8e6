import { type Context, Hono } from "hono";
import { bodyLimit } from "hono/body-limit";
import { HTTPException } from "hono/http-exception";
import type * as z from "zod";
import type { ErrorReply } from "../../core/api/schemas.ts";
import { ConflictError, ValidationError } from "../../core/util/errors.ts";
import { parseOrThrow } from "../../core/validation/check.ts";
import { ForbiddenError } from "../enrollment/tokens.ts";
import type { Log } from "../services.ts";
import { WriteConflictError } from "../store/table.ts";

/** An app whose every failure is an `ErrorReply`. A 429 or 5xx is worth another try. */
export function jsonApp(log: Log, limit: { bytes: number; name: string }): Hono {
  const reply = (error: string): ErrorReply => ({ error });
  const tooLarge = reply(`the request is over the limit of ${limit.name}`);
  return new Hono()
    .notFound((c) => c.json(reply(`there is no route ${c.req.method} ${c.req.path}`), 404))
    .onError((error, c) => {
      if (error instanceof ConflictError) return c.json(reply(error.message), 409);
      if (error instanceof ValidationError) return c.json(reply(error.message), 400);
      if (error instanceof ForbiddenError) return c.json(reply(error.message), 403);
      if (error instanceof HTTPException) return c.json(reply(error.message), error.status);
      if (error instanceof WriteConflictError) return c.json(reply("too many changes at once"), 503);
      if (/Throttl|TooManyRequests|ThroughputExceeded|RequestLimitExceeded/.test(error.name)) {
        return c.json(reply("AWS is throttling the control plane"), 429);
      }
      log.error("a request failed", { path: c.req.path, error });
      return c.json(reply("the control plane failed; its log says why"), 500);
    })
    .post("*", bodyLimit({ maxSize: limit.bytes, onError: (c) => c.json(tooLarge, 413) }), (_, next) => next());
}

export async function parseBody<T>(c: Context, schema: z.ZodType<T>): Promise<T> {
  const body: unknown = await c.req.json().catch(() => {
    throw new ValidationError("the body is not JSON");
  });
  return parseOrThrow(schema, body);
}
