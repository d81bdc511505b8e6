import { mkdtempSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { inject, onTestFinished, vi } from "vitest";
import { emptyLedger } from "../../../device-agent/podman/gc/ledger.ts";
import { podmanEngine } from "../../../device-agent/podman/podman-engine.ts";
import { Stored } from "../../../device-agent/state/stored.ts";
import { podmanSandbox } from "./podman-sandbox.ts";

/** The agent's driver for the device `gw`, in this process, on a real podman. */
export async function realEngine(prefix, storage) {
  const { settings, registryPort } = inject("machine");
  const folder = mkdtempSync(join(tmpdir(), "drv-"));
  const { env, podman, podmanVersion, powerOff, remove } = podmanSandbox(folder, settings, registryPort, { prefix });
  for (const [name, value] of Object.entries(env)) vi.stubEnv(name, value);
  onTestFinished(async () => {
    await remove();
    vi.unstubAllEnvs();
  });
  const version = await podmanVersion();
  const ledger = new Stored(emptyLedger, async () => {});
  const parts = { device: "gw", version, folder, ledger, log() {}, secrets: () => {}, logins: {}, releaseReserve() {} };
  return { engine: podmanEngine(parts, storage), podman, powerOff, version };
}
