import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { emptyLedger } from "../../device-agent/podman/gc/ledger.ts";
import { podmanEngine } from "../../device-agent/podman/podman-engine.ts";
import { folderWith } from "../cli/files.ts";
import { inMemory } from "../support/simulated-device.ts";
import { desired } from "./builders.ts";

/** A podman that has every image until it is removed, and whose `rmi` blocks until the file `proceed` exists. */
const slowPodman = `#!/bin/sh
cd "$(dirname "$0")"
for last; do :; done
case $1 in
  image) [ ! -e "removed-$last" ] && echo "id-$last" ;;
  rmi) touch removing; until [ -e proceed ] || [ ! -e podman ]; do sleep 0.05; done; touch "removed-$last" ;;
  pull) echo "$last" >> pulled; echo "id-$last" ;;
esac`;

test("an image check waits for the removal of that image, and of no other", async () => {
  const folder = folderWith({});
  writeFileSync(join(folder, "podman"), slowPodman, { mode: 0o755 });
  vi.stubEnv("PATH", `${folder}:${process.env.PATH}`);
  onTestFinished(() => vi.unstubAllEnvs());
  const ledger = inMemory({ ...emptyLedger, images: [{ name: "old", id: "id-old" }] });
  const engine = podmanEngine({ device: "gw", version: "5.8.0", folder, ledger, log() {} });
  const ensure = (image) => engine.ensureImages(desired({ inputs: { image } }), false, new AbortController().signal);
  engine.collectGarbage([], false);
  await expect.poll(() => existsSync(join(folder, "removing"))).toBe(true);

  const beingRemoved = ensure("old");
  await ensure("other");
  writeFileSync(join(folder, "proceed"), "");
  await beingRemoved;
  expect(readFileSync(join(folder, "pulled"), "utf8")).toBe("old\n");
});
