import { connect } from "node:net";
import { onTestFinished } from "vitest";
import { listen } from "../../../local/network/listen.ts";

/** Stands between an agent and its broker. While `isCut` is true, any data ends its connection instead. */
export async function startTcpProxy(targetPort, isCut = () => false) {
  const { server, port } = await listen(0);
  const pairs = [];
  server.on("connection", (near) => {
    const far = connect(targetPort, "127.0.0.1");
    const pair = { near, far, frozen: false };
    for (const [from, to] of [
      [near, far],
      [far, near],
    ]) {
      from.on("data", (data) => pair.frozen || (isCut() ? from.destroy() : to.write(data)));
      from.on("close", () => pair.frozen || to.destroy()).on("error", () => {});
    }
    pairs.push(pair);
  });
  onTestFinished(() => {
    server.close();
    for (const { near, far } of pairs) for (const socket of [near, far]) socket.destroy();
  });
  return {
    port,
    /** The agent sees its connection end, and the broker does not. Gives the function that tells the broker. */
    cutOneEnd() {
      const pair = pairs.at(-1);
      pair.frozen = true;
      pair.near.destroy();
      return () => pair.far.destroy();
    },
  };
}
