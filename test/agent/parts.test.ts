import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Readable } from "node:stream";
import { afterEach, expect, test, vi } from "vitest";
import { reportDelay } from "../../device-agent/cloud/report-delay.ts";
import { DrainController } from "../../device-agent/drain/controller.ts";
import { readDeviceName } from "../../device-agent/host/hardware.ts";
import { LogStreams } from "../../device-agent/logs/log-streams.ts";
import { podman } from "../../device-agent/podman/cli.ts";
import { emptyLedger, unneededImages, withUsage } from "../../device-agent/podman/gc/ledger.ts";
import { stateDirectory } from "../../device-agent/state/state-directory.ts";
import { Stored } from "../../device-agent/state/stored.ts";
import { folderWith } from "../cli/files.ts";

afterEach(() => {
  vi.useRealTimers();
  vi.unstubAllEnvs();
});

const row = (state, failures) => [{ name: "a", hash: "h", state, failures }];

test.each([
  ["nothing new", row("running"), row("running"), undefined],
  ["a transitional state", [], row("pulling"), 1000],
  ["a run that has ended by itself", row("running"), row("stopping"), 20],
  ["a first failure", row("running"), row("retrying", 1), 0],
  ["one of two starts", [], [...row("running"), { name: "b", hash: "h", state: "starting" }], 20],
  ["the failure that ends a wait", row("retrying", 2), row("retrying", 3), 0],
  ["more of the same", row("retrying", 3), row("retrying", 4), 30_000],
  ["a crash of an old container", row("waiting"), [{ ...row("waiting")[0], runningImage: null }], 30_000],
  ["a workload that is gone", row("stopping"), [], 0],
])("a report of %s waits %#", (_, sent, rows, delay) => {
  expect(reportDelay(sent, rows, false)).toBe(delay);
});

test("a stop that a new target asks for is a transitional state", () => {
  expect(reportDelay(row("running"), row("stopping"), true)).toBe(1000);
});

test("of twenty tags in a row, two are kept", () => {
  let ledger = emptyLedger;
  for (let tag = 1; tag <= 20; tag++) {
    const usage = [
      { workload: "a", images: [`app:${tag}`], imageIds: [`id${tag}`], networks: [], keepsPrevious: true },
    ];
    ledger = withUsage({ ...ledger, images: [...ledger.images, { name: `app:${tag}`, id: `id${tag}` }] }, usage);
    const unneeded = unneededImages(ledger, usage);
    ledger = { ...ledger, images: ledger.images.filter((image) => !unneeded.includes(image)) };
  }
  expect(ledger.images.map(({ name }) => name)).toEqual(["app:19", "app:20"]);
});

test("a podman call that hangs ends at its deadline", async () => {
  const folder = folderWith({});
  writeFileSync(join(folder, "podman"), "#!/bin/sh\nexec sleep 60\n", { mode: 0o755 });
  vi.stubEnv("PATH", `${folder}:${process.env.PATH}`);
  await expect(podman(["ps"], { deadlineMs: 100 })).rejects.toThrow("podman ps did not finish in 0.1 s");
});

test("log streams stay within IoT Core's limits, send a lost chunk again, and end with their lease", async () => {
  vi.useFakeTimers({ toFake: ["setInterval", "clearInterval", "performance"] });
  const [sent, signals] = [[], []];
  const endless = (_, signal) => {
    signals.push(signal);
    return new Readable({
      read() {
        this.push(Buffer.alloc(70_000));
      },
    });
  };
  const streams = new LogStreams(endless, (chunk) => {
    sent.push(chunk);
    if (chunk.id !== "deaf") streams.onRequest({ id: chunk.id, after: chunk.seq });
  });
  for (const id of ["one", "two", "deaf"]) streams.onRequest({ id, after: 0 });
  vi.advanceTimersByTime(20_000);

  const sizes = sent.map((chunk) => JSON.stringify(chunk).length);
  expect(Math.max(...sizes)).toBeLessThan(128 * 1024);
  expect(sizes.reduce((a, b) => a + b) / 20).toBeLessThan(512 * 1024);
  const unacknowledged = sent.filter(({ id }) => id === "deaf").map(({ seq }) => seq);
  expect([Math.max(...unacknowledged), unacknowledged.length > 4]).toEqual([4, true]);
  expect(signals.map(({ aborted }) => aborted)).toEqual([false, false, true]);
});

test("the time to a forced drain runs on while the agent is down", () => {
  const start = new Stored(null, async () => {});
  const forceAt = (uptime, boot = "boot") => {
    const drain = new DrainController(start, { boot, uptimeMs: () => uptime }, () => {});
    drain.apply({ drain: { force: { id: 1, afterMs: 1000 } } });
    drain.close();
    return drain.current.force;
  };
  expect([forceAt(5000), forceAt(5999), forceAt(6000), forceAt(0, "next")]).toEqual(["later", "later", "now", "now"]);
});

test("a name comes from a real serial number or a physical interface, and never from a placeholder", () => {
  const sysfs = folderWith({
    "class/dmi/id/product_serial": "Default string\n",
    "class/net/br0/address": "02:00:00:00:00:01\n",
    "class/net/eth0/address": "dc:a6:32:01:02:03\n",
    "class/net/eth0/device/id": "",
  });
  expect(readDeviceName("mac", sysfs)).toBe("dca632010203");
  expect(() => readDeviceName("serial", sysfs)).toThrow("no serial");
  mkdirSync(join(sysfs, "firmware/devicetree/base"), { recursive: true });
  writeFileSync(join(sysfs, "firmware/devicetree/base/serial-number"), "10/00 ab\0");
  expect(readDeviceName("serial", sysfs)).toBe("10-00-ab");
});

test("state of a later format is refused, and not taken for damage", async () => {
  const state = stateDirectory(folderWith({ "target.json": '{"format":2,"body":null}' }));
  await expect(state.spec.read()).rejects.toThrow("needs a newer drover-agent");
});
