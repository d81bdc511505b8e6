import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import { listen } from "../../../local/network/listen.ts";
import { allows, authorisationOf } from "./iam.ts";

export const awsError = (status, type) => ({ status, body: { __type: type, message: type }, type });

/**
 * Stands between one function and moto, which checks no permissions, and holds it to its role.
 * `intercept` may answer in moto's place, to play a fault or what moto lacks.
 */
export async function startRoleProxy(motoUrl, statements, intercept) {
  const [used, denied] = [new Set(), []];
  const http = createServer(async (incoming, outgoing) => {
    const { method, url, headers } = incoming;
    const body = await buffer(incoming);
    const call = { ...authorisationOf({ method, url, headers, body }), url, body };
    const forward = async (payload = body) => {
      const { host: _, connection: __, "content-length": ___, ...kept } = headers;
      const reply = await fetch(motoUrl + url, {
        method,
        headers: kept,
        body: payload.length > 0 ? payload : undefined,
      });
      return { status: reply.status, body: await reply.text(), type: reply.headers.get("x-amzn-errortype") };
    };
    used.add(call.action);
    const refused = call.resources.filter((resource) => !allows(statements, call.action, resource));
    denied.push(...refused.map((resource) => `${call.action} on ${resource}`));
    const reply =
      refused.length > 0
        ? awsError(403, "AccessDeniedException")
        : ((await intercept(call, forward)) ?? (await forward()));
    outgoing.writeHead(reply.status, {
      "content-type": "application/json",
      ...(reply.type && { "x-amzn-errortype": reply.type }),
    });
    outgoing.end(typeof reply.body === "string" ? reply.body : JSON.stringify(reply.body));
  });
  const { server, port } = await listen(0);
  server.on("connection", (socket) => http.emit("connection", socket));
  return { url: `http://127.0.0.1:${port}`, used, denied, statements, close: () => server.close() };
}
