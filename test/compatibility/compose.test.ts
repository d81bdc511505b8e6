import { readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { resolveWorkload } from "../../core/target/workloads/resolve.ts";
import { folderWith, readPath } from "../cli/files.ts";
import { runProgram } from "../support/cli.ts";
import { corpus, shared } from "../support/shared.ts";
import { slowTest } from "../support/tiers.ts";
import { release, releasedProgram } from "./release.ts";

const hashes = ([{ workloads }]) =>
  Object.entries(workloads).map(([name, workload]) => [name, resolveWorkload(workload, undefined, () => "1").hash]);

/** Returns the workloads that applying the file again would replace, or undefined if the release refused it. */
async function listReplaced(file) {
  const args = ["convert", "-f", file, "--all", "--name", "p", "--image-prefix", "ghcr.io/us", "-o", "json"];
  const result = await runProgram("drover", args, { programs: releasedProgram });
  if (result.exitCode !== 0) return undefined;
  const before = new Map(hashes(result.json));
  const { documents } = await readPath(file, { all: true, name: "p", imagePrefix: "ghcr.io/us" });
  return hashes(documents).flatMap(([name, hash]) => (before.get(name) === hash ? [] : name));
}

test.skipIf(!release)(
  "an unchanged Compose file replaces only the containers that the release read wrongly",
  async () => {
    const folder = folderWith({
      "compose.yaml": `services:
  right:
    image: x
    ports: ["80:80", "127.0.0.1::81", {target: 53, published: 5353, protocol: udp, host_ip: "::1"}]
    volumes: [v:/v, /srv:/srv:ro, /anonymous, "./conf:/conf:ro", ./conf/a:/a, {type: tmpfs, target: /t}]
    devices: [/dev/ttyUSB0]
    tmpfs: /run
    extra_hosts: ["a:192.0.2.1", b=host-gateway]
    healthcheck: {test: "true", interval: 5s}
    env_file: right.env
  cut: {image: x, env_file: cut.env}
  lost: {image: x, volumes: [./data:/data]}`,
      "right.env": "A=1 # comment\nB='two words'",
      "cut.env": "A=blue#42",
      "conf/a": "a",
      "data/seed": "",
    });
    expect(await listReplaced(join(folder, "compose.yaml"))).toEqual(["p-cut", "p-lost"]);
  },
);

slowTest.skipIf(!release || !shared)(
  "of other projects' files, only those with network options are read differently",
  async () => {
    const replaced = {};
    for (const name of readdirSync(corpus("compose"))) {
      const workloads = await listReplaced(corpus("compose", name));
      if (workloads?.length > 0) replaced[name] = workloads;
    }
    expect(Object.keys(replaced)).toEqual(["pihole-cloudflared-doh.yml"]);
  },
);
