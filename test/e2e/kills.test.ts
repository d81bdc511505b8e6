import { randomUUID } from "node:crypto";
import { setTimeout as delay } from "node:timers/promises";
import fc from "fast-check";
import { expect } from "vitest";
import { Client } from "../../cli/client/client.ts";
import { deployment } from "../support/documents.ts";
import { slowTest } from "../support/tiers.ts";
import { service, startFleet } from "./support/fleet.ts";

const names = ["a", "b", "c"];
const plain = { networks: ["none"] };

/** `moment` is how long after it has heard of the change the agent is killed. */
const Round = fc.record({
  name: fc.constantFrom(...names),
  version: fc.nat(3),
  moment: fc.noBias(fc.nat(700)),
});

const kills = 100;

slowTest(
  `SIGKILL of the agent at ${kills} random moments during changes always converges`,
  {
    timeout: 600_000,
  },
  async () => {
    const fleet = await startFleet();
    const client = await Client.open({ context: fleet.env.DROVER_CONTEXT });
    await fleet.apply(deployment("bystander", { bystander: service(plain) }));
    const versions = { a: 0, b: 0, c: 0 };
    let known = await fleet.runs();
    const touched = new Set();

    for (const [i, { name, version, moment }] of fc.sample(Round, { seed: 3, numRuns: kills }).entries()) {
      // 0 is absent. Each round changes something.
      versions[name] = version === versions[name] ? (version + 1) % 4 : version;
      touched.add(`gw-1/${name}`);
      const present = names.filter((one) => versions[one] > 0);
      const workloadOf = (one) =>
        service({ ...plain, image: `docker.io/test/app:${versions[one]}`, files: { "/v": one } });
      const documents = [deployment("d", Object.fromEntries(present.map((one) => [one, workloadOf(one)])))];

      const heard = fleet.nextLog(/target revision/);
      await client.call("changes", { proposal: { type: "apply", documents }, id: randomUUID(), after: i });
      await heard;
      await delay(moment);
      await fleet.kill("gw-1");
      await fleet.startAgent("gw-1");
      if (i % 4 !== 3) continue;

      const keys = [...present, "bystander"].map((one) => `gw-1/${one}`);
      await fleet.inSync();
      await expect
        .poll(fleet.states, { message: `round ${i}` })
        .toEqual(Object.fromEntries(keys.map((key) => [key, "running"])));
      const listed = JSON.parse(await fleet.podman("ps", "--all", "--external", "--format=json"));
      expect(listed.map(({ Names, Image, State }) => `${Names} ${Image} ${State}`).sort(), `round ${i}`).toEqual(
        [...present, "bystander"]
          .map((one) => `drover.gw-1.${one} docker.io/test/app:${versions[one] ?? 1} running`)
          .sort(),
      );
      const runs = await fleet.runs();
      for (const key of keys.filter((one) => !touched.has(one)))
        expect(runs[key], `round ${i}: ${key}`).toEqual(known[key]);
      known = runs;
      touched.clear();
    }
  },
);
