import { once } from "node:events";
import { createServer as createHttpServer } from "node:http";
import { createServer } from "node:https";
import { expect, onTestFinished, test } from "vitest";
import { httpsTransport } from "../../cli/client/transport.ts";
import { encodeToken } from "../../core/protocol/enrollment.ts";
import { makeKey } from "../../device-agent/enrollment/key.ts";
import { makeAuthority, makeServerCredential, signRequest } from "../../local/pki/authority.ts";
import { runProgram } from "../support/cli.ts";
import { folderWith } from "./files.ts";

const authority = await makeAuthority();

async function post(credential) {
  const received = [];
  const server = createServer(credential, (_, reply) => reply.end("ok"));
  server.on("secureConnection", (socket) => socket.on("data", (data) => received.push(String(data))));
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  const url = `https://127.0.0.1:${server.address().port}`;
  const transport = httpsTransport({ kind: "local", url, ca: authority.cert, token: "the-token" });
  const answer = await transport.post("query/devices", "{}").then(
    ({ payload }) => payload,
    ({ message }) => message,
  );
  return { answer, hasToken: received.join("").includes("the-token") };
}

test("the operator's token goes to the server of the context's authority", async () => {
  expect(await post(await makeServerCredential(authority, "127.0.0.1"))).toEqual({ answer: "ok", hasToken: true });
});

async function makeDeviceCredential() {
  const { csr, privateKey } = await makeKey();
  return { cert: await signRequest(authority, csr), key: privateKey };
}

test.each([
  ["of another authority with the same name", async () => makeServerCredential(await makeAuthority(), "127.0.0.1")],
  ["for another host", () => makeServerCredential(authority, "127.0.0.2")],
  ["of a device", makeDeviceCredential],
  [
    "that a device has signed",
    async () => {
      const device = await makeDeviceCredential();
      const { cert, key } = await makeServerCredential(device, "127.0.0.1");
      return { cert: `${cert}\n${device.cert}`, key };
    },
  ],
])("and never to one with a certificate %s", async (_, make) => {
  expect(await post(await make())).toEqual({
    answer: expect.stringMatching(/certificate|path length/i),
    hasToken: false,
  });
});

test("the CLI and the agent reach a control plane through HTTPS_PROXY, unless NO_PROXY names it", async () => {
  const server = createServer(await makeServerCredential(authority, "drover.invalid"), (request, reply) =>
    request.url === "/v1/enroll" ? reply.writeHead(403).end('{"error":"seen"}') : reply.end('{"items":[]}'),
  );
  const tunnels = [];
  const proxy = createHttpServer().on("connect", ({ url }, socket) => {
    tunnels.push(url);
    socket.on("error", () => {}).write("HTTP/1.1 200 OK\r\n\r\n");
    server.emit("connection", socket);
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => proxy.close());
  const [url, ca] = ["https://drover.invalid", authority.cert];
  const folder = folderWith({ "context.json": JSON.stringify({ format: 1, kind: "local", url, ca, token: "t" }) });
  const env = { HTTPS_PROXY: `http://127.0.0.1:${proxy.address().port}`, DROVER_CONTEXT: `${folder}/context.json` };

  expect(await runProgram("drover", ["get", "devices"], { env })).toMatchObject({ exitCode: 0 });
  const enroll = ["enroll", "--state", folder, "--name", "gw", "--token", encodeToken({ url, ca, secret: "s" })];
  expect((await runProgram("drover-agent", enroll, { env })).stderr).toContain("refused: seen");
  expect(tunnels).toEqual(["drover.invalid:443", "drover.invalid:443"]);

  const direct = await runProgram("drover", ["get", "devices"], { env: { ...env, NO_PROXY: "drover.invalid" } });
  expect([direct.exitCode, tunnels.length]).toEqual([5, 2]);
});
