import { existsSync } from "node:fs";
import { rm } from "node:fs/promises";
import { join } from "node:path";
import { errorMessage } from "../../core/util/errors.ts";
import type { Log } from "../host/log.ts";
import type { Stored } from "../state/stored.ts";
import type { Engine } from "../workloads/engine.ts";
import { isDiskFull } from "./cli.ts";
import { watchEvents } from "./events.ts";
import { Collector } from "./gc/collector.ts";
import type { Ledger } from "./gc/ledger.ts";
import { Images } from "./images.ts";
import { Inspector, listContainers } from "./inspect.ts";
import { manifestName, removePods } from "./kube.ts";
import type { LoginSource } from "./login.ts";
import { checkHealth, containerLogs } from "./logs.ts";
import { Operations } from "./operations.ts";
import { removeSecrets, type SecretValues } from "./secrets.ts";
import { StorageWatcher } from "./storage-watcher.ts";
import { Workspaces } from "./workspace.ts";

export type PodmanDeps = {
  device: string;
  version: string;
  folder: string;
  ledger: Stored<Ledger>;
  log: Log;
  secrets: SecretValues;
  logins: LoginSource;
  /** Frees some disk space that the agent has set aside. */
  releaseReserve(): Promise<void>;
};

export function podmanEngine(
  { device, version, folder, ledger, log, secrets, logins, releaseReserve }: PodmanDeps,
  storage = new StorageWatcher(),
): Engine {
  const workspaces = new Workspaces(folder);
  const inspector = new Inspector(version, storage);
  const images = new Images(ledger, logins, storage);
  const operations = new Operations(device, workspaces, ledger, secrets);
  const collector = new Collector(ledger, log);

  const shedIfFull = (error: unknown): never => {
    if (isDiskFull(errorMessage(error))) collector.shed();
    throw error;
  };

  return {
    list: () => listContainers(device),
    watch: (signal) => watchEvents(device, storage, signal),
    perform: (workload, operation) =>
      operations.perform(workload, operation).catch(async (error) => {
        if (operation.type === "remove" && isDiskFull(errorMessage(error))) await releaseReserve();
        return shedIfFull(error);
      }),
    lock: (container) => workspaces.lock(container),
    check: checkHealth,
    logs: containerLogs,
    collect: (usage, everything) => collector.update(usage, everything),

    async inspect(ids) {
      const containers = await inspector.inspect(ids);
      for (const one of containers) one.locked = one.state === "running" && (await workspaces.isLocked(one));
      return containers;
    },

    async ensureImages(spec, always, signal) {
      // What is being removed may be this very image, or the room for it.
      await new Promise(setImmediate);
      await collector.idle;
      await Promise.all(spec.images.map((name) => images.ensure(name, spec, always, signal))).catch(shedIfFull);
    },

    async tidy(workload, hashes) {
      const folders = await workspaces.unneeded(workload, hashes);
      const hadPods = folders.some((path) => existsSync(join(path, manifestName)));
      const hasPods = hashes.some((hash) => existsSync(join(workspaces.folderFor(workload, hash), manifestName)));
      if (hadPods && !hasPods) await removePods(device, workload);
      for (const path of folders) {
        await removeSecrets(path);
        await rm(path, { recursive: true, force: true });
      }
    },
  };
}
