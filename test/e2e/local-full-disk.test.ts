import { mkdirSync, rmSync, statSync, truncateSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { describe, expect, onTestFinished, test } from "vitest";
import { builtProgram, runProgram } from "../support/cli.ts";
import { slowTest } from "../support/tiers.ts";
import { newControlPlane } from "./support/control-plane.ts";

/** Returns a control plane, not yet started, whose data folder is a small file system. */
async function controlPlaneOnSmallDisk() {
  const plane = newControlPlane();
  mkdirSync(plane.data);
  await execa("mount", ["-t", "tmpfs", "-o", "size=2m", "tmpfs", plane.data]);
  onTestFinished(async () => {
    await execa("umount", ["--lazy", plane.data]);
    await plane.remove();
  });
  const ballast = join(plane.data, "ballast");
  return Object.assign(plane, {
    message: `error: the disk that holds ${plane.data} is full; free some space, and run "drover local" again`,
    async fill(freeKb = 0) {
      await execa("dd", ["if=/dev/zero", `of=${ballast}`, "bs=4k"], { reject: false });
      truncateSync(ballast, statSync(ballast).size - freeKb * 1024);
    },
    free: () => rmSync(ballast),
  });
}

describe.skipIf(process.getuid?.() !== 0)("drover local on a full disk", () => {
  test.each([
    ["its settings cannot be written", 0],
    ["its database cannot be opened", 8],
  ])("names the cause when %s, and starts once there is room", async (_, freeKb) => {
    const plane = await controlPlaneOnSmallDisk();
    await plane.fill(freeKb);
    const options = { env: { XDG_CONFIG_HOME: plane.configHome }, timeout: 60_000 };
    const result = await runProgram("drover", ["local", "--data", plane.data, "--port", "0"], options);
    expect(result).toEqual({ exitCode: 1, stdout: "", stderr: plane.message });
    plane.free();
    await plane.start(builtProgram);
  });

  slowTest(
    "names the cause when the disk fills while it runs, and keeps every write that it acknowledged",
    async () => {
      const plane = await controlPlaneOnSmallDisk();
      await plane.start(builtProgram);
      let output = "";
      plane.onOutput = (...printed: string[]) => {
        output += printed[1];
      };
      await plane.fill();
      const drover = (...args: string[]) => runProgram("drover", ["--context", plane.context, ...args]);
      let created = 0;
      while (created < 50 && (await drover("token", "create")).exitCode === 0) created++;
      expect(await plane.kill("SIGTERM")).toMatchObject({ exitCode: 1 });
      expect(output.trim()).toBe(plane.message);

      plane.free();
      await plane.start(builtProgram);
      expect((await (await plane.client()).all("query/tokens", {})).items).toHaveLength(created);
    },
  );
});
