import { availableParallelism } from "node:os";
import { LRUCache } from "lru-cache";
import pLimit from "p-limit";
import * as z from "zod";
import type { Engine } from "../engine.ts";
import { type Container, policyWouldRestart } from "../planner/container.ts";
import { failureOf, podman, tryPodman } from "./command.ts";
import { createArguments } from "./create-arguments.ts";
import { wasStoppedByUser, watchEvents } from "./events.ts";
import { Images } from "./images.ts";
import { parseInspections } from "./inspection.ts";
import { deviceFilter, labels } from "./labels.ts";

const Listing = z.array(z.object({ Id: z.string(), Labels: z.record(z.string(), z.string()).nullable() }));

/** Generous: the first start of a large image on an SD card takes minutes. */
const startDeadline = { deadlineMs: 10 * 60_000 };

/**
 * Takes a container out of podman's restart loop, and leaves it set up but not started. `stop` does nothing between
 * two runs and `init` fails during one, so they take turns until one of them meets the right moment.
 */
async function hold(id: string): Promise<void> {
  for (let turn = 1; ; turn++) {
    const outcome = await tryPodman(["init", id], startDeadline);
    if (outcome.exitCode === 0) return;
    if (turn === 5) throw failureOf(outcome);
    await tryPodman(["stop", "--time=0", id]);
  }
}

export function podmanEngine(device: string, version: string): Engine {
  const recordsStops = Number.parseInt(version, 10) >= 5;
  const images = new Images();
  // Each podman process takes some 40 MB, so 200 at once would exhaust a gateway. Stops mostly wait, and queue apart.
  const starting = pLimit(Math.max(availableParallelism(), 4));
  const stopping = pLimit(16);
  const verdicts = new LRUCache<string, Pick<Container, "stoppedByUser">>({ max: 1000 });

  async function withStopper(container: Container): Promise<Container> {
    const { id, state, finishedAt, stoppedByUser } = container;
    if (recordsStops || stoppedByUser || state !== "exited" || !policyWouldRestart(container)) return container;
    const key = `${id} ${finishedAt}`;
    const verdict = verdicts.get(key) ?? { stoppedByUser: await wasStoppedByUser(container) };
    verdicts.set(key, verdict);
    return { ...container, ...verdict };
  }

  return {
    async list() {
      const output = await podman(["ps", "--all", "--format=json", deviceFilter(device)]);
      return Listing.parse(JSON.parse(output)).flatMap(({ Id, Labels }) => {
        const workload = Labels?.[labels.workload];
        return workload ? [{ id: Id, workload }] : [];
      });
    },

    async inspect(ids) {
      const outcome = await tryPodman(["container", "inspect", ...ids]);
      const complaints = outcome.stderr.split("\n").filter((line) => /^error/i.test(line));
      const onlyMissing = complaints.length > 0 && complaints.every((line) => /no such container/i.test(line));
      if (outcome.exitCode !== 0 && !onlyMissing) throw failureOf(outcome);
      const containers: Container[] = [];
      for (const container of parseInspections(outcome.stdout)) containers.push(await withStopper(container));
      return containers;
    },

    watch: (signal) => watchEvents(device, signal),

    ensureImage: (inputs, signal) => images.ensure(inputs, signal),

    async perform(workload, operation) {
      switch (operation.type) {
        case "run":
        case "create": {
          const verb = operation.type === "run" ? ["run", "--detach"] : ["create"];
          const args = [...verb, ...createArguments(device, workload, operation.spec)];
          return /^[0-9a-f]{64}$/m.exec(await starting(podman, args, startDeadline))?.[0];
        }
        case "start":
          await starting(podman, ["start", operation.id], startDeadline);
          return undefined;
        case "hold":
          await starting(hold, operation.id);
          return undefined;
        case "cleanup":
          await podman(["container", "cleanup", operation.id]);
          return undefined;
        case "remove": {
          const { id, timeout } = operation;
          const deadlineMs = Math.min(timeout * 1000 + 120_000, 2 ** 31 - 1);
          await stopping(podman, ["rm", "--force", "--ignore", `--time=${timeout}`, id], { deadlineMs });
          return undefined;
        }
      }
    },
  };
}
