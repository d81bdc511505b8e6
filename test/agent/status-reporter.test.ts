import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { reconnectDelay } from "../../device-agent/cloud/connection.ts";
import { StatusReporter } from "../../device-agent/cloud/status-reporter.ts";

beforeEach(() => vi.useFakeTimers());
afterEach(() => vi.useRealTimers());

const hour = 3_600_000;

/** A reporter that has its epoch, and whose first status has been acknowledged. */
function established() {
  const sent = [];
  let state = "running";
  const reportedState = () => ({
    revision: 1,
    digest: "d",
    problems: [],
    workloads: [{ name: "a", hash: "h", state }],
  });
  const reporter = new StatusReporter({ nonce: "n", send: (text) => sent.push(JSON.parse(text)) }, reportedState, {});
  const answer = (seq, nonce = "n") => reporter.answered({ nonce, epoch: 1, current: true, seq });
  answer(0);
  answer(sent.at(-1).seq);
  sent.length = 0;
  const change = (next) => {
    state = next;
    reporter.changed();
    vi.advanceTimersByTime(1000);
  };
  return { sent, answer, change, reporter };
}

test("an idle device whose status was acknowledged sends nothing", () => {
  const { sent } = established();
  vi.advanceTimersByTime(24 * hour);
  expect(sent).toEqual([]);
});

test("a status is repeated, ever more slowly, until it is acknowledged", () => {
  const { sent, answer, change } = established();
  change("failed");
  vi.advanceTimersByTime(hour);
  expect(new Set(sent.map(({ workloads }) => workloads[0].state))).toEqual(new Set(["failed"]));
  expect(sent.length).toBeGreaterThan(12);
  expect(sent.length).toBeLessThan(30);
  // The answer to any of the repeats will do, however late it is.
  answer(sent.splice(0)[1].seq);
  vi.advanceTimersByTime(hour);
  expect(sent).toEqual([]);
});

test("a probe is answered although a repeat of the report that it names was lost, but not if the status has changed", async () => {
  const { sent, answer, change, reporter } = established();
  const probe = async ({ seq }) => {
    reporter.probed({ epoch: 1, seq }, 0, async () => {});
    await vi.advanceTimersByTimeAsync(1000);
  };
  change("failed");
  vi.advanceTimersByTime(20_000);
  const [stored, lost] = sent.splice(0);
  answer(stored.seq);
  await probe(stored);
  expect(sent).toMatchObject([{ seq: lost.seq + 1 }]);

  change("running");
  answer(sent.splice(0).at(-1).seq);
  await probe(stored);
  expect(sent).toEqual([]);
});

test("the acknowledgment of an earlier status, or of another connection's, ends no repeats", () => {
  const { sent, answer, change } = established();
  change("failed");
  change("succeeded");
  const [earlier, latest] = sent.splice(0);
  answer(earlier.seq);
  answer(latest.seq, "another");
  vi.advanceTimersByTime(20_000);
  expect(sent).toMatchObject([{ workloads: [{ state: "succeeded" }] }]);
});

test("the released control plane, which names no report, ends the repeats by saying that the device is current", () => {
  const { sent, answer, change } = established();
  change("failed");
  vi.advanceTimersByTime(20_000);
  expect(sent.splice(0).at(-1)).toMatchObject({ sync: true });
  answer(undefined);
  vi.advanceTimersByTime(hour);
  expect(sent).toEqual([]);
});

test("reconnects stay within IoT Core's one a second", () => {
  const delays = Array.from({ length: 1000 }, (_, i) => reconnectDelay(1 + (i % 20)));
  expect(Math.min(...delays)).toBeGreaterThanOrEqual(1000);
});
