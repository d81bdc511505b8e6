import { randomBytes } from "node:crypto";
import { rm } from "node:fs/promises";
import { createServer as createHttpsServer } from "node:https";
import { userInfo } from "node:os";
import { createServer as createTlsServer } from "node:tls";
import { getRequestListener } from "@hono/node-server";
import type { Context } from "hono";
import { bears } from "../core/bearer.ts";
import { type ContextFile, contextFormat } from "../core/context.ts";
import { enrollPath } from "../core/protocol/enrolment.ts";
import { enrollApp } from "../functions/api/enroll-app.ts";
import { operatorApp } from "../functions/api/operator-app.ts";
import { advanceRollouts } from "../functions/rollouts.ts";
import type { Log } from "../functions/services.ts";
import { openStore, type Store } from "../functions/store/store.ts";
import { sweep } from "../functions/sweep.ts";
import { type Address, loopback, urlOf } from "./address.ts";
import { makeAuthority, makeServerCredential } from "./authority.ts";
import { DataFolder, folderFormat, type Settings, writePrivate } from "./data-folder.ts";
import { clientOf, createTable, openDatabase, tableName } from "./database.ts";
import { listen } from "./listen.ts";
import { endLostConnections, localServices } from "./local-services.ts";

const sweepEveryMs = 60_000;
/** Here a look costs nothing, so waves need not wait for the sweep. */
const rolloutsEveryMs = 500;
const reconnectMs = 10_000;

async function settingsFor(stored: Settings | undefined, host: string, ports: Settings["ports"]): Promise<Settings> {
  if (stored?.hosts.includes(host)) return { ...stored, ports };
  const authority = stored?.authority ?? (await makeAuthority());
  const hosts = [...new Set([...(stored?.hosts ?? [loopback]), host])];
  const server = await makeServerCredential(authority, ...hosts);
  const fresh = {
    format: folderFormat,
    initialised: false,
    operatorToken: randomBytes(32).toString("base64url"),
  } as const;
  return { ...(stored ?? fresh), authority, server, hosts, ports };
}

async function openTable(folder: DataFolder, settings: Settings): Promise<Store> {
  await folder.writeSettings(settings);
  if (!settings.initialised) await rm(folder.database, { recursive: true, force: true });
  const client = clientOf(openDatabase(folder.database));
  if (!settings.initialised) await createTable(client);
  return openStore(client, tableName);
}

function userName(): string {
  try {
    return userInfo().username;
  } catch {
    // A container may run it under an id that has no account.
    return String(process.getuid?.());
  }
}

function bearerOf(token: string): (c: Context) => string | undefined {
  const operator = `local:${userName()}`;
  return (c) => (bears(c.req.header("authorization"), token) ? operator : undefined);
}

/** Runs until the process ends. It needs no shutdown: all that it acknowledges is written first. */
export async function startControlPlane(
  path: string,
  { bind, host }: Address,
  port: number,
  log: Log,
): Promise<{ url: string; context: string }> {
  const folder = new DataFolder(path);
  const stored = await folder.readSettings();
  // The ports first: they keep a second instance away from the database.
  const mqtt = await listen(stored?.ports.broker ?? 0, bind);
  const api = await listen(port || (stored?.ports.api ?? 0), bind);
  const settings = await settingsFor(stored, host, { api: api.port, broker: mqtt.port });
  const url = urlOf(host, api.port);
  const services = await localServices(await openTable(folder, settings), folder, settings, host, log);
  await folder.writeSettings({ ...settings, initialised: true });
  await sweep(services);

  const ca = settings.authority.cert;
  const brokerTls = createTlsServer({ ...settings.server, ca, requestCert: true }, services.broker.accept);
  mqtt.server.on("connection", (socket) => brokerTls.emit("connection", socket));

  const operators = operatorApp(services, { caller: bearerOf(settings.operatorToken), ca, deviceUrl: () => url });
  const devices = enrollApp(services);
  const route = getRequestListener((request) =>
    (new URL(request.url).pathname === enrollPath ? devices : operators).fetch(request),
  );
  const apiTls = createHttpsServer({ ...settings.server, noDelay: true }, route);
  api.server.on("connection", (socket) => apiTls.emit("connection", socket.setNoDelay()));

  const failed = (error: unknown): void => log.error("a timed task failed", { error });
  setInterval(() => sweep(services).catch(failed), sweepEveryMs);
  const pace = (): unknown => setTimeout(() => advanceRollouts(services).catch(failed).finally(pace), rolloutsEveryMs);
  pace();
  setTimeout(() => endLostConnections(services).catch(failed), reconnectMs);

  const context: ContextFile = { format: contextFormat, kind: "local", url, ca, token: settings.operatorToken };
  await writePrivate(folder.context, context);
  return { url, context: folder.context };
}
