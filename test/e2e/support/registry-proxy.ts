import { createServer, request } from "node:http";
import { listen } from "../../../local/network/listen.ts";

/** Stands before the real registry, to count pulls and to hold them for as long as a test likes. */
export async function startRegistryProxy(registryPort) {
  const pulls = [];
  const held = new Set();
  let login = "";
  let holding: RegExp | undefined;

  const http = createServer((incoming, outgoing) => {
    const forward = () => {
      held.delete(forward);
      const { method, url: path, headers } = incoming;
      const upstream = request({ host: "127.0.0.1", port: registryPort, method, path, headers }, (reply) => {
        reply.pipe(outgoing.writeHead(reply.statusCode, reply.headers));
      });
      incoming.pipe(upstream.on("error", () => outgoing.destroy()));
    };
    if (login && incoming.headers.authorization !== `Basic ${btoa(login)}`) {
      const errors = [{ code: "UNAUTHORIZED", message: "authentication required" }];
      return outgoing.writeHead(401, { "www-authenticate": 'Basic realm="test"' }).end(JSON.stringify({ errors }));
    }
    const image = /^\/v2\/(.*)\/manifests\/(.*)$/.exec(incoming.url)?.slice(1).join(":");
    if (image) pulls.push(image);
    if (!image || !holding?.test(image)) return forward();
    held.add(forward);
    outgoing.on("close", () => held.delete(forward));
  });
  const { server, port } = await listen(0);
  server.on("connection", (socket) => http.emit("connection", socket));

  return {
    port,
    pulls,
    /** How many pulls are being held, and have not been given up. */
    held: () => held.size,
    hold(pattern) {
      holding = pattern;
    },
    requireLogin(userAndPassword) {
      login = userAndPassword;
    },
    release() {
      holding = undefined;
      for (const forward of [...held]) forward();
    },
    close: () => server.close(),
  };
}
