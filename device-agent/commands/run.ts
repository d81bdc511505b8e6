import { rm } from "node:fs/promises";
import { availableParallelism } from "node:os";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { Refusal } from "../../core/errors.ts";
import { own } from "../../core/records.ts";
import { retry } from "../../core/retry.ts";
import { Agent } from "../agent.ts";
import { readFacts } from "../facts.ts";
import { machineOf } from "../hardware.ts";
import { clockProblem, linuxHost } from "../host.ts";
import { keepConnected } from "../link/connection.ts";
import { log } from "../log.ts";
import { podmanVersion } from "../podman/command.ts";
import { podmanEngine } from "../podman/podman-engine.ts";
import { openState } from "../state/live-state.ts";
import { lockDirectory } from "../state/lock.ts";
import {
  type Application,
  type Identity,
  type LastStatus,
  type StateDirectory,
  stateDirectory,
} from "../state/state-directory.ts";
import { Stored } from "../state/stored.ts";

const firstLookMs = 5000;
const lastStepsMs = 5000;
const checkEveryMs = 10_000;

/** Also after a refusal: nobody may be there to start the agent again once the operator has dealt with it. */
async function enrolWhenPossible(directory: StateDirectory, application: Application): Promise<Identity> {
  const { enrol } = await import("../enrolment.ts");
  return retry(() => enrol(directory, application), {
    minDelayMs: 500,
    maxDelayMs: 120_000,
    async onFailure({ message }) {
      log(`not enrolled yet: ${message}`);
      await directory.status.write({ link: message, revision: 0, problems: [], workloads: [] }).catch(() => {});
    },
  });
}

async function identityIn(directory: StateDirectory): Promise<Identity> {
  const known = (await directory.identity.read()) ?? (await directory.application.read());
  if (!known) throw new Refusal(`${directory.path} is not enrolled; run "drover-agent enroll" first`);
  await lockDirectory(directory.path);
  return "token" in known ? enrolWhenPossible(directory, known) : known;
}

/** Keeps the file that `status` reads no more than a second old, and spares the disk the states in between. */
function statusWriter(directory: StateDirectory, read: () => LastStatus): () => void {
  const stored = new Stored<LastStatus | undefined>(
    undefined,
    async (status) => status && directory.status.write(status),
  );
  let isDue = false;
  const write = (): void => {
    isDue = false;
    void stored.set(read());
  };
  return () => {
    if (!isDue) setTimeout(write, 1000);
    isDue = true;
  };
}

export async function run(options: { state: string }): Promise<void> {
  const directory = stateDirectory(options.state);
  if (directory.path.includes(":"))
    throw new Refusal(`podman cannot mount files from ${directory.path}, as it holds a ":"`);
  const identity = await identityIn(directory);
  // Not `once`: execa ends the process at a signal for which it finds no other listener.
  const told = new Promise((resolve) => process.on("SIGINT", resolve).on("SIGTERM", resolve));
  const state = await openState(directory, identity, log, () => agent.changed());
  const [device, facts] = [identity.name, await readFacts()];
  const version = String(facts["drover.podman"] ?? (await podmanVersion()));

  const loginFolder = join(directory.path, "logins");
  await rm(loginFolder, { recursive: true, force: true });
  const engine = podmanEngine({
    device,
    version,
    folder: join(directory.path, "workloads"),
    ledger: state.ledger,
    releaseReserve: () => state.reserve.release(),
    logins: { folder: loginFolder, get: (registry, signal) => agent.logins.get(registry, signal) },
    secrets(secretVersion) {
      const value = own(state.target.value?.secrets, secretVersion);
      return value === undefined ? undefined : Buffer.from(value, "base64");
    },
    log,
  });
  const agent: Agent = new Agent({
    device,
    engine,
    journal: state.journal,
    drainStart: state.drainStart,
    host: linuxHost(),
    concurrency: { start: Math.max(availableParallelism(), 4), stop: 16 },
    facts,
    machine: machineOf(directory.path),
    storeTarget: (target) => state.heal().then(() => state.target.commit(target)),
    problems: () => [...state.problems(), ...[clockProblem(Date.now()) ?? []].flat()],
    onChange: statusWriter(directory, () => agent.snapshot()),
    log,
  });
  log(`running as ${device}`);

  const target = state.target.value;
  // A podman that hangs must not keep the device offline.
  if (target) await Promise.race([agent.resume(target), delay(firstLookMs, undefined, { ref: false })]);
  const disconnect = keepConnected(identity, agent, log);
  setInterval(() => state.heal().then(() => agent.changed()), checkEveryMs);

  await told;
  log("stopping; containers keep running");
  await Promise.race([Promise.all([disconnect(), agent.close()]), delay(lastStepsMs)]);
  process.exit();
}
