import { rm } from "node:fs/promises";
import { availableParallelism } from "node:os";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { ValidationError } from "../../core/util/errors.ts";
import { own } from "../../core/util/records.ts";
import { retry } from "../../core/util/retry.ts";
import { Agent } from "../agent.ts";
import { keepConnected } from "../cloud/connection.ts";
import { readFacts } from "../host/facts.ts";
import { computeMachineId } from "../host/hardware.ts";
import { clockProblem, linuxHost } from "../host/host.ts";
import { log } from "../host/log.ts";
import { podmanVersion } from "../podman/cli.ts";
import { podmanEngine } from "../podman/podman-engine.ts";
import { openState } from "../state/live-state.ts";
import { lockDirectory } from "../state/lock.ts";
import {
  type Identity,
  type LastStatus,
  type PendingEnrollment,
  type StateDirectory,
  stateDirectory,
} from "../state/state-directory.ts";
import { Stored } from "../state/stored.ts";

const firstLookMs = 5000;
const lastStepsMs = 5000;
const checkEveryMs = 10_000;

/** Also after a refusal: nobody may be there to start the agent again once the operator has dealt with it. */
async function enrollWithRetries(directory: StateDirectory, pendingEnrollment: PendingEnrollment): Promise<Identity> {
  const { enroll } = await import("../enrollment/enroll.ts");
  return retry(() => enroll(directory, pendingEnrollment), {
    minDelayMs: 500,
    maxDelayMs: 120_000,
    async onFailure({ message }) {
      log(`not enrolled yet: ${message}`);
      await directory.status.write({ link: message, revision: 0, problems: [], workloads: [] }).catch(() => {});
    },
  });
}

async function identityIn(directory: StateDirectory): Promise<Identity> {
  const known = (await directory.identity.read()) ?? (await directory.pendingEnrollment.read());
  if (!known) throw new ValidationError(`${directory.path} is not enrolled; run "drover-agent enroll" first`);
  await lockDirectory(directory.path);
  return "token" in known ? enrollWithRetries(directory, known) : known;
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
    throw new ValidationError(`podman cannot mount files from ${directory.path}, as it holds a ":"`);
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
    machine: computeMachineId(directory.path),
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
