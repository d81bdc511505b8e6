import { onTestFinished, vi } from "vitest";
import { StatusReporter } from "../../device-agent/cloud/status-reporter.ts";
import { StoredJournal, toStoredJournal } from "../../device-agent/state/journal.ts";
import { Stored } from "../../device-agent/state/stored.ts";
import { fakeEngine } from "../../simulation/device/fake-engine.ts";
import { FakePodman } from "../../simulation/device/fake-podman.ts";
import { agentWith, timingInMemory } from "../support/simulated-device.ts";

export const workload = (name, { inputs, ...fields } = {}) => ({
  name,
  hash: "h1",
  needs: [],
  settings: {},
  ...fields,
  inputs: { image: "r.test/service:1", ...inputs },
});

/**
 * The real agent on the fake podman, with a clock that moves only in `pass`. `override` replaces parts of the engine, and
 * `reports` collects what the agent would send.
 */
export function steppedAgent(override = (_engine) => ({})) {
  vi.useFakeTimers();
  const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
  const podman = new FakePodman({ now: () => now(), pause }, 5.8);
  const reports = [];
  let isJournalWritable = true;
  let journalOnDisk = {};
  const openJournal = (entries) =>
    new Stored(entries, async (value) => {
      if (!isJournalWritable) throw Object.assign(new Error("no space left on device"), { code: "ENOSPC" });
      journalOnDisk = value;
    });
  let [agent, reporter, spec, journal] = [undefined, undefined, { revision: 0 }, openJournal({})];
  let [boot, clockErrorMs] = [1, 0];
  let storing = async () => {};
  const timing = timingInMemory();
  const now = () => Date.now() + clockErrorMs;
  const fake = fakeEngine(podman, (version) => spec.secrets?.[version] ?? agent.findRetainedSecret(version));
  const engine = { ...fake, ...override(fake) };

  function send(payload) {
    const report = JSON.parse(payload);
    reports.push(report);
    queueMicrotask(() => reporter.answered({ nonce: "n", epoch: 1, current: true, seq: report.seq }));
  }

  function start() {
    const host = { now, boot: `boot-${boot}` };
    const storeSpec = () => storing();
    agent = agentWith({ device: "gw", engine, journal, timing, host, storeSpec, onChange: () => reporter?.changed() });
    reporter = new StatusReporter({ nonce: "n", send }, () => agent.reportedState(), {});
  }

  const pass = (ms) => vi.advanceTimersByTimeAsync(ms);
  async function restart(meanwhile) {
    await agent.close();
    reporter.end();
    await meanwhile?.();
    const entries = isJournalWritable ? journal.value : journalOnDisk;
    journal = openJournal(StoredJournal.parse(JSON.parse(JSON.stringify(toStoredJournal(entries)))));
    start();
    await agent.resume(spec);
    await pass(1000);
  }
  start();
  onTestFinished(() => {
    void agent.close();
    vi.useRealTimers();
  });

  return {
    podman,
    reports,
    pass,
    journal: () => journal.value,
    rows: () => agent.reportedState().workloads,
    row: (name = "a") => agent.reportedState().workloads.find((row) => row.name === name),
    exit: (code, name = "a") => podman.exit(podman.of(name)[0].id, code),

    /** Applies a spec, and lets a second pass. */
    async apply(workloads, fields) {
      spec = { revision: spec.revision + 1, digest: "d", workloads, ...fields };
      await agent.resume(spec);
      await pass(1000);
    },

    /** Like `apply`, but the spec arrives as a message, so that the agent can first record what it replaces. */
    async receive(workloads, fields) {
      spec = { v: 1, type: "target", revision: spec.revision + 1, digest: "d", workloads, ...fields };
      agent.received(JSON.stringify(spec));
      await pass(1000);
    },
    /** Makes storing a spec take as long as `task`. */
    whileStoring: (task) => (storing = task),
    setJournalWritable: (isWritable) => (isJournalWritable = isWritable),
    restart,
    async cutPower(downMs = 0) {
      await restart(async () => {
        podman.losePower();
        boot++;
        await pass(downMs);
      });
    },
    /** Sets the device's clock wrong by this much. */
    setClockError: (ms) => (clockErrorMs = ms),
    /** Opens a connection on which nothing is answered. */
    connect: (send) => agent.opened({ nonce: "m", send }),
    /** Has the control plane answer with the correct time. */
    tellTime() {
      agent.opened({ nonce: "m", send() {} });
      agent.received(JSON.stringify({ v: 1, type: "answer", nonce: "m", epoch: 1, current: true, at: Date.now() }));
      agent.closed("cut");
    },
    conditions: () => agent.reportedState().conditions,
    timing,
  };
}
