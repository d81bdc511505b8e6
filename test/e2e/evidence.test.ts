import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { runProgram } from "../support/cli.ts";
import { deployment } from "../support/documents.ts";
import { idle, probe, script, service, startFleet } from "./support/fleet.ts";
import { longTestPodmans } from "./support/podman-sandbox.ts";

const longLine = "head -c 30000000 /dev/zero | tr '\\0' x; echo";
/** The pauses let conmon read each line before the next, because it reads the two streams from separate pipes. */
const alternating = "for i in 1 3 5; do echo $i; sleep 0.1; echo $((i + 1)) >&2; sleep 0.1; done";

for (const { title, prefix, missing } of longTestPodmans("system")) {
  test.skipIf(missing)(
    `on ${title}, failures are reported with bounded evidence, in order and without secrets`,
    async () => {
      const fleet = await startFleet(["gw-1"], { prefix });
      await runProgram("drover", ["secret", "set", "key"], { env: fleet.env, input: "first line\nsecond line\n" });
      const env = { KEY: { secret: "key" } };
      const once = `[ -e /n/crashed ] || { touch /n/crashed; echo "bad key $KEY"; exit 4; }; seq 100; ${idle}`;
      const healthcheck = { command: `${longLine}; echo "$KEY" | tail -n 2; exit 1`, interval: "1s", retries: 1 };
      const loop = probe(fleet, "loop", "echo no database; exit 3");
      await fleet.applyNoWait(
        deployment("d", {
          job: script(`${alternating}; exit 2`, { restart: "no" }),
          loud: script(`${longLine}; echo end; exit 1`, { restart: "no" }),
          once: probe(fleet, "once", once, { env }).workload,
          sick: service({ env, healthcheck, restart: "no" }),
          loop: loop.workload,
        }),
      );
      const rows = () => {
        const { workloads } = JSON.parse(readFileSync(join(fleet.stateOf("gw-1"), "status.json"), "utf8")).body;
        return Object.fromEntries(workloads.map((row) => [row.name, row]));
      };
      await expect.poll(rows).toMatchObject({
        job: { state: "failed", runningImage: null, lastFailure: { exitCode: 2, logs: "1\n2\n3\n4\n5\n6" } },
        // With --tail, podman 4.3 returns only the last fragment of a very long line, which can be empty.
        loud: { lastFailure: { logs: expect.stringMatching(/^[x\n]{0,1996}\nend$/) } },
        once: { state: "running", restarts: 1, lastFailure: { exitCode: 4, logs: "bad key ***" } },
        sick: { health: "unhealthy", lastFailure: { checkOutput: expect.stringMatching(/^x{1996}\n\*{3}$/) } },
        loop: { state: "retrying", lastFailure: { exitCode: 3, logs: expect.stringContaining("no database") } },
      });
      expect(JSON.stringify(rows()) + fleet.logged()).not.toMatch(/(first|second) line/);
      expect((await fleet.drover("logs", "gw-1", "job")).stdout.trim()).toBe("1\n2\n3\n4\n5\n6");
      const { startedAt } = (await fleet.runs())["gw-1/once"];
      expect(rows().once).toMatchObject({ runningImage: "docker.io/test/app:1", startedAt: Date.parse(startedAt) });
    },
  );
}
