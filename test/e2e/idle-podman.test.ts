import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { expect, onTestFinished, test, vi } from "vitest";
import { StorageWatcher } from "../../device-agent/podman/storage-watcher.ts";
import { parseDesired } from "../../device-agent/workloads/desired.ts";
import { folderWith } from "../cli/files.ts";
import { realEngine } from "./support/engine.ts";
import { podmans } from "./support/podman-sandbox.ts";

const image = "docker.io/test/app:1";
const inputs = { image, restart: "no", networks: { none: [] } };
const spec = parseDesired("gw", { name: "a", hash: "h1", needs: [], inputs, settings: {} });

const readers = async () =>
  Number((await execa("pgrep", ["-c", "-P", `${process.pid}`, "-f", "podman events"], { reject: false })).stdout);

async function running(prefix) {
  // The idle time must be longer than `podman events` takes to start on a busy machine.
  const real = await realEngine(prefix, new StorageWatcher(3000));
  const watching = new AbortController();
  onTestFinished(() => watching.abort());
  await real.engine.ensureImages(spec, false, watching.signal);
  const id = await real.engine.perform("a", { type: "run", spec });
  await real.engine.inspect([id]);
  return { ...real, id, watching };
}

for (const { title, prefix, missing } of podmans) {
  test.skipIf(missing)(
    `on ${title}, no reader of events stays while nothing happens, and no exit is missed`,
    async () => {
      const { engine, podman, id, watching } = await running(prefix);
      // The reader lives for so short a time that a poll could miss it, so its start leaves a trace.
      const shims = folderWith({});
      const shim = `#!/bin/sh\n[ $1 = events ] && touch '${shims}/read'\nPATH='${process.env.PATH}' exec podman "$@"`;
      writeFileSync(join(shims, "podman"), shim, { mode: 0o755 });
      vi.stubEnv("PATH", `${shims}:${process.env.PATH}`);
      const events = [];
      const watch = (async () => {
        for await (const event of engine.watch(watching.signal)) events.push(event);
      })();
      await expect.poll(() => existsSync(join(shims, "read"))).toBe(true);
      await expect.poll(readers).toBe(0);

      // Behind podman's back, as a crash is.
      const killedAt = Date.now();
      process.kill(Number(await podman("inspect", "--format={{.State.Pid}}", id)), "SIGKILL");
      const at = expect.toSatisfy((time) => time >= killedAt && time <= Date.now());
      await expect.poll(() => events).toContainEqual({ id, workload: "a", at, exitCode: 137 });
      await expect.poll(readers).toBe(0);
      watching.abort();
      await watch;
    },
  );

  test.skipIf(missing)(`${title} is asked for an image again only once its images have changed`, async () => {
    const { engine, podman, watching } = await running(prefix);
    const ensure = () => engine.ensureImages(spec, false, watching.signal);
    await ensure();
    const { PATH } = process.env;
    vi.stubEnv("PATH", "/nowhere");
    await ensure();
    vi.stubEnv("PATH", PATH);

    await podman("untag", image);
    await ensure();
    expect(await podman("images", "--format={{.Repository}}:{{.Tag}}")).toBe(image);
  });
}
