import * as z from "zod";
import type { Calls, ForwardedRoute } from "../../console/protocol.ts";
import { type RequestOf, requests } from "../../core/api/schemas.ts";
import { parseOrThrow } from "../../core/validation/check.ts";
import { Name } from "../../core/validation/scalars.ts";
import { Client } from "../client/client.ts";
import type { Transport } from "../client/transport.ts";
import { yamlLines } from "../output/yaml-output.ts";
import { Changes } from "./changes.ts";
import { Intent } from "./intent.ts";
import { readOverview, SharedOverview } from "./overview.ts";
import { withShortTimeout } from "./short-timeout.ts";

type Answer<Reply> = (body: unknown) => Promise<Reply>;

function answer<Request, Reply>(
  schema: z.ZodType<Request>,
  reply: (request: Request) => Reply | Promise<Reply>,
): Answer<Reply> {
  return async (body) => reply(parseOrThrow(schema, body));
}

/** All that the page can ask. It reaches no other route of the API, and changes nothing but through a plan. */
export function createEndpoints(transport: Transport): Record<string, Answer<object>> {
  const client = new Client(transport);
  const overview = new SharedOverview(() => readOverview(client));
  const changes = new Changes(client, transport, () => overview.expire());
  const forward = <R extends ForwardedRoute>(route: R) =>
    answer(requests[route] as unknown as z.ZodType<RequestOf<R>>, (request) =>
      withShortTimeout((signal) => client.call(route, request, signal)),
    );
  const id = z.string();

  return {
    "query/device": forward("query/device"),
    "query/why": forward("query/why"),
    "query/history": forward("query/history"),
    "query/logs": forward("query/logs"),
    context: async () => ({ url: transport.url }),
    overview: answer(z.strictObject({ has: z.number().optional(), fresh: z.boolean().optional() }), (request) =>
      overview.get(request),
    ),
    document: answer(z.strictObject({ name: Name }), async ({ name }) => {
      const [document] = (
        await withShortTimeout((signal) => client.all("query/deployments", { names: [name] }, signal))
      ).items;
      return { yaml: document ? `${yamlLines(document).join("\n")}\n` : null };
    }),
    plan: answer(Intent, (intent) => changes.plan(intent)),
    confirm: answer(z.strictObject({ id, allowEmpty: z.boolean() }), (asked) =>
      changes.confirm(asked.id, asked.allowEmpty),
    ),
    landing: answer(z.strictObject({ id }), (asked) => changes.landing(asked.id)),
  } satisfies { [Name in keyof Calls]: Answer<Calls[Name]["reply"]> };
}
