import { randomInt } from "node:crypto";
import { once } from "node:events";
import { type AddressInfo, createServer, type Server } from "node:net";
import { ValidationError } from "../../core/util/errors.ts";
import { loopback } from "./address.ts";

/** Stays below the kernel's ephemeral port range, so that the port is still free at the next start. */
const randomPort = (): number => randomInt(20_000, 32_000);

/** Binds `port`, or a free one if it is 0. Connections are dropped until the caller adds a `connection` listener. */
export async function listen(port: number, address = loopback): Promise<{ server: Server; port: number }> {
  for (let attempt = 1; ; attempt++) {
    const server = createServer((socket) => server.listenerCount("connection") === 1 && socket.destroy());
    try {
      await once(server.listen(port || randomPort(), address), "listening");
      return { server, port: (server.address() as AddressInfo).port };
    } catch (error) {
      const { code } = error as NodeJS.ErrnoException;
      if (code !== "EADDRINUSE") throw new ValidationError(`cannot listen on ${address}: ${code}`);
      if (port !== 0 || attempt === 50)
        throw new ValidationError(`port ${port} is in use; is "drover local" running already?`);
    }
  }
}
