import { setTimeout as delay } from "node:timers/promises";
import pLimit from "p-limit";
import { interleaved, report, timed } from "../measure.ts";
import { startNomad } from "./nomad.ts";
import { drover, image, Rig, run } from "./rig.ts";

/** This pause keeps each contender from paying for the cleanup of the previous one. */
const pauseMs = 700;

function timeApply(file: string, ...flags: string[]): () => Promise<number> {
  return async () => {
    await delay(pauseMs);
    const ms = await timed(() => drover("apply", "-f", file, ...flags));
    await drover("delete", "deployment", "bench");
    return ms;
  };
}

function timeBaseline(rig: Rig, task: () => Promise<unknown>): () => Promise<number> {
  return async () => {
    await delay(pauseMs);
    const ms = await timed(task);
    await rig.removeContainers();
    return ms;
  };
}

const podmanRun = (): Promise<string> => run("podman", "run", "--detach", image);

export const commands = (): Promise<void> =>
  Rig.use(async () => {
    const { node, help, get } = await interleaved(21, {
      node: () => timed(() => run(process.execPath, "-e", "0")),
      help: () => timed(() => drover("--help")),
      get: () => timed(() => drover("get", "devices")),
    });
    report("node -e 0", node, "ms");
    report("drover --help", help, "ms", { node });
    report("drover get devices", get, "ms", { node });
  });

export const oneWorkload = (): Promise<void> =>
  Rig.use(async (rig) => {
    await rig.startAgent();
    const file = await rig.deployment(1);
    const { podman, nomad, apply, settled } = await interleaved(21, {
      podman: timeBaseline(rig, podmanRun),
      nomad: await startNomad(rig),
      apply: timeApply(file, "--settle", "0s"),
      settled: timeApply(file),
    });
    report("podman run -d", podman, "ms");
    report("nomad job run, until it is known to run", nomad, "ms", { podman });
    report("drover apply --settle 0s", apply, "ms", { podman, nomad });
    report("drover apply", settled, "ms", { podman, nomad });
  });

export const twentyWorkloads = (): Promise<void> =>
  Rig.use(async (rig) => {
    await rig.startAgent();
    const twenty = Array.from({ length: 20 }, (_, i) => `w${i}`);
    const services = Object.fromEntries(twenty.map((name) => [name, { image }]));
    const composeFile = await rig.file("compose.yaml", JSON.stringify({ services }));
    const { podman, compose, apply } = await interleaved(7, {
      podman: timeBaseline(rig, () => pLimit(4).map(twenty, podmanRun)),
      compose: timeBaseline(rig, async () => {
        await run("podman-compose", "-f", composeFile, "up", "-d");
        // podman-compose exits with 0 even if podman fails.
        const running = (await run("podman", "ps", "--quiet")).split("\n").length;
        if (running !== twenty.length) throw new Error(`podman-compose started ${running} containers`);
      }),
      apply: timeApply(await rig.deployment(20), "--settle", "0s"),
    });
    report("20 podman runs, four at a time", podman, "ms");
    report("podman-compose up -d", compose, "ms", { podman });
    report("drover apply --settle 0s", apply, "ms", { podman, compose });
  });
