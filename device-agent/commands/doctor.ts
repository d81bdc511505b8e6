import { createPrivateKey, X509Certificate } from "node:crypto";
import { once } from "node:events";
import { statfs } from "node:fs/promises";
import { errorMessage } from "../../core/util/errors.ts";
import { toJson } from "../../core/util/text.ts";
import { exitCodes } from "../../terminal/exit-codes.ts";
import { table } from "../../terminal/table.ts";
import { brokerEndpoints, dial } from "../cloud/dial.ts";
import { clockProblem } from "../host/host.ts";
import { podman, podmanVersion } from "../podman/cli.ts";
import { isLocked } from "../state/lock.ts";
import { type Identity, type StateDirectory, stateDirectory } from "../state/state-directory.ts";

/** Each check gives what it found, or throws what is wrong. */
type Check = (state: StateDirectory) => Promise<string>;

const leastFreeMB = 200;
const graphRoot = (): Promise<string> => podman(["info", "--format={{.Store.GraphRoot}}"], { deadlineMs: 20_000 });

async function identityOf(state: StateDirectory): Promise<Identity> {
  const identity = await state.identity.read();
  if (!identity) throw new Error(`${state.path} is not enrolled`);
  return identity;
}

const checks: Record<string, Check> = {
  async podman() {
    const version = await podmanVersion();
    const [major = 0, minor = 0] = version.split(".").map(Number);
    if (major * 1000 + minor < 4003) throw new Error(`version ${version} is older than 4.3`);
    return `version ${version}, with its storage in ${await graphRoot()}`;
  },

  async clock() {
    const problem = clockProblem(Date.now());
    if (problem) throw new Error(problem);
    return new Date().toISOString();
  },

  async disk(state) {
    const found: string[] = [];
    for (const path of [
      state.path,
      ...(await graphRoot().then(
        (root) => [root],
        () => [],
      )),
    ]) {
      const { bavail, bsize } = await statfs(path);
      const free = Math.floor((bavail * bsize) / 2 ** 20);
      if (free < leastFreeMB) throw new Error(`only ${free} MB are free in ${path}`);
      found.push(`${free} MB free in ${path}`);
    }
    return found.join(", ");
  },

  async certificate(state) {
    const { certificate, privateKey, name } = await identityOf(state);
    const parsed = new X509Certificate(certificate);
    if (!parsed.checkPrivateKey(createPrivateKey(privateKey))) throw new Error("it is not for this device's key");
    if (Date.now() < Date.parse(parsed.validFrom))
      throw new Error(`it is valid only from ${parsed.validFrom}; check the clock`);
    if (Date.now() > Date.parse(parsed.validTo)) throw new Error(`it expired on ${parsed.validTo}`);
    return `for ${name}, until ${parsed.validTo}`;
  },

  /** TLS only: an MQTT connect would evict the running agent, whose own word on the rest is taken. */
  async link(state) {
    const identity = await identityOf(state);
    const { host } = identity.broker;
    const tries = brokerEndpoints(identity.broker).map(async (way) => {
      const socket = dial(identity, way);
      socket.setTimeout(10_000, () => socket.destroy(new Error(`${host}:${way.port} does not answer`)));
      await once(socket, "secureConnect").finally(() => socket.destroy());
      return way.port;
    });
    const port = await Promise.any(tries).catch(({ errors }: AggregateError) => {
      throw new Error(errors.map(errorMessage).join("; "));
    });
    const agentsWord = (await isLocked(state.path)) ? (await state.status.read())?.link : undefined;
    if (agentsWord !== undefined && agentsWord !== "connected") throw new Error(`the agent says: ${agentsWord}`);
    return `${host}:${port} answers, and the agent is ${agentsWord ?? "not running"}`;
  },
};

export async function run(options: { state: string; output: "table" | "json" }): Promise<void> {
  const state = stateDirectory(options.state);
  const results = await Promise.all(
    Object.entries(checks).map(([check, run]) =>
      run(state).then(
        (detail) => ({ check, ok: true, detail }),
        (error) => ({ check, ok: false, detail: errorMessage(error) }),
      ),
    ),
  );
  const rows = results.map(({ check, ok, detail }) => [check, ok ? "ok" : "FAILED", detail]);
  console.log(options.output === "json" ? toJson(results) : table(["CHECK", "RESULT", ""], rows).join("\n"));
  process.exitCode = results.every(({ ok }) => ok) ? exitCodes.done : exitCodes.failed;
}
