import { expect, test } from "vitest";
import { WaitTracker } from "../../core/wait/tracker.ts";

/** One device for each verdict. */
function tallyOf(verdicts, requireAll = false) {
  const tracker = new WaitTracker(requireAll);
  const answers = verdicts.map((verdict, i) => ({
    device: `gw-${i}`,
    offline: verdict === "offline",
    busy: false,
    workloads: [{ workload: "a", verdict, state: "running", reason: "" }],
  }));
  tracker.update([], answers);
  return tracker;
}

test.each([
  [[], true, "done"],
  [["done", "stopped", "offline"], true, "done"],
  [["done", "pending"], false, "unfinished"],
  [["offline", "offline"], true, "unfinished"],
  [["failed", "pending"], false, "failed"],
  [["blocked", "superseded"], true, "failed"],
  [["pending", "superseded"], true, "superseded"],
])("%j: over is %s, and the outcome %s", (verdicts, over, outcome) => {
  const tracker = tallyOf(verdicts);
  expect([tracker.isOver(), tracker.outcome()]).toEqual([over, outcome]);
});

test("only unsettled devices are asked about again", () => {
  expect(tallyOf(["done", "pending", "offline"]).unsettled()).toEqual(["gw-1"]);
  expect(tallyOf(["done", "pending", "offline"], true).unsettled()).toEqual(["gw-1", "gw-2"]);
});
