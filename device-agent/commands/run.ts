import { readFile } from "node:fs/promises";
import { setTimeout as delay } from "node:timers/promises";
import { Refusal } from "../../core/errors.ts";
import { Agent } from "../agent.ts";
import { readFacts } from "../facts.ts";
import { keepConnected } from "../link/connection.ts";
import { log } from "../log.ts";
import { podmanVersion } from "../podman/command.ts";
import { podmanEngine } from "../podman/podman-engine.ts";
import { Journal } from "../state/journal.ts";
import { lockDirectory } from "../state/lock.ts";
import { readOrDrop, stateDirectory } from "../state/state-directory.ts";

const firstLookMs = 5000;
const lastStepsMs = 5000;

export async function run(options: { state: string }): Promise<void> {
  const state = stateDirectory(options.state);
  const identity = await state.identity.read();
  if (!identity) throw new Refusal(`${options.state} is not enrolled; run "drover-agent enroll" first`);
  await lockDirectory(options.state);
  const told = new Promise((resolve) => process.once("SIGINT", resolve).once("SIGTERM", resolve));

  const agent = new Agent({
    device: identity.name,
    engine: podmanEngine(identity.name, await podmanVersion()),
    journal: new Journal((await readOrDrop(state.workloads, log)) ?? {}, (all) => state.workloads.write(all), log),
    boot: (await readFile("/proc/sys/kernel/random/boot_id", "utf8")).trim(),
    facts: await readFacts(),
    storeTarget: (target) => state.target.write(target),
    now: Date.now,
    log,
  });
  log(`running as ${identity.name}`);

  const target = await readOrDrop(state.target, log);
  // A podman that hangs must not keep the device offline.
  if (target) await Promise.race([agent.resume(target), delay(firstLookMs, undefined, { ref: false })]);
  const disconnect = keepConnected(identity, agent, log);

  await told;
  log("stopping; containers keep running");
  await Promise.race([Promise.all([disconnect(), agent.close()]), delay(lastStepsMs)]);
  process.exit();
}
