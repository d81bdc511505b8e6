import type { Context, Hono } from "hono";
import { HTTPException } from "hono/http-exception";
import type * as z from "zod";
import { type Replies, type RequestOf, type Route, requests } from "../../core/api/schemas.ts";
import { encodeToken } from "../../core/protocol/enrollment.ts";
import { inputLimit, limits } from "../../core/util/limits.ts";
import { createToken, listTokens, revokeToken } from "../enrollment/tokens.ts";
import { readLogs } from "../logs/logs.ts";
import { viewRollouts } from "../rollouts/rollouts.ts";
import type { Services } from "../services.ts";
import { commitProposal, planProposal } from "./changes.ts";
import { explain, readHistory } from "./history.ts";
import { jsonApp, parseBody } from "./http.ts";
import {
  describeDevice,
  listDeployments,
  listDevices,
  listRules,
  listSecrets,
  listWorkloads,
  summarizeFleet,
} from "./queries.ts";
import { resync } from "./resync.ts";
import { readProgress, waitSpecForChange } from "./waits.ts";

export type AuthOptions = {
  /** Who is calling, or nothing if that is not proven. */
  caller(c: Context): string | undefined;
  /** The authority behind the API's certificate, where that is not a public one. */
  ca?: string;
  /** Returns where devices reach the API, given the origin that the operator used. By default it is that origin. */
  deviceUrl?(origin: string): string;
};

type Call = { by: string; origin: string };
type Handlers = { [R in Route]: (services: Services, request: RequestOf<R>, call: Call) => Promise<Replies[R]> };

export function operatorApp(services: Services, front: AuthOptions): Hono {
  const handlers: Handlers = {
    "query/devices": listDevices,
    "query/workloads": listWorkloads,
    "query/fleet": summarizeFleet,
    "query/device": describeDevice,
    "query/deployments": listDeployments,
    "query/plan": planProposal,
    "query/progress": readProgress,
    "query/logs": readLogs,
    "query/rules": listRules,
    "query/secrets": listSecrets,
    "query/tokens": (_, { page }) => listTokens(services, page),
    "tokens/revoke": (_, { id }) => revokeToken(services, id),
    "query/why": explain,
    "query/history": readHistory,
    "query/change": waitSpecForChange,
    "query/rollouts": async (_, { names }) => ({ items: await viewRollouts(services, names) }),
    changes: commitProposal,
    resync,
    tokens: async (_, request, { by, origin }) => {
      const { secret, view } = await createToken(services, request, by);
      return { token: encodeToken({ url: front.deviceUrl?.(origin) ?? origin, secret, ca: front.ca }), ...view };
    },
  };

  // JSON can be somewhat longer than the YAML that the limit is set for.
  const app = jsonApp(services.log, { bytes: limits.inputBytes * 1.25, name: inputLimit });
  const serve = <R extends Route>(route: R): void => {
    app.post(`/v1/${route}`, async (c) => {
      const by = front.caller(c);
      if (by === undefined) throw new HTTPException(401, { message: "the credentials are missing or wrong" });
      const request = await parseBody(c, requests[route] as unknown as z.ZodType<RequestOf<R>>);
      const reply: object = await handlers[route](services, request, { by, origin: new URL(c.req.url).origin });
      return c.json(reply);
    });
  };
  for (const route of Object.keys(handlers)) serve(route as Route);
  return app;
}
