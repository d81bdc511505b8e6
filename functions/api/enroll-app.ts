import type { Hono } from "hono";
import { EnrollRequest, enrollPath } from "../../core/protocol/enrollment.ts";
import { enroll } from "../enrollment/enroll.ts";
import type { Services } from "../services.ts";
import { jsonApp, parseBody } from "./http.ts";

/** The one route without IAM auth: the token is the credential. */
export function enrollApp(services: Services): Hono {
  return jsonApp(services.log, { bytes: 32_768, name: "32 KiB" }).post(enrollPath, async (c) =>
    c.json(await enroll(services, await parseBody(c, EnrollRequest))),
  );
}
