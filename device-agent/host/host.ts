import { readFileSync } from "node:fs";
import { uptime } from "node:os";
import { execa } from "execa";
import type { Host } from "../workloads/worker-deps.ts";

/** No clock that is right shows a time before this release. */
const earliest = Date.parse("2026-12-01");

export function clockProblem(now: number): string | undefined {
  return now < earliest ? `the clock is wrong: it says ${new Date(now).getUTCFullYear()}` : undefined;
}

export function linuxHost(): Host {
  let asking: Promise<boolean> | undefined;
  const ask = async (): Promise<boolean> => {
    const { stdout } = await execa("systemctl", ["is-system-running"], {
      reject: false,
      timeout: 2000,
      stdin: "ignore",
    });
    asking = undefined;
    return stdout === "stopping";
  };
  return {
    boot: readFileSync("/proc/sys/kernel/random/boot_id", "utf8").trim(),
    now: Date.now,
    uptimeMs: () => uptime() * 1000,
    // At a shutdown every container ends at once, and one question serves them all.
    isShuttingDown: () => (asking ??= ask()),
  };
}
