import { join } from "node:path";
import { expect, test } from "vitest";
import { stringify } from "yaml";
import { folderWith, read, readPath } from "../cli/files.ts";
import { deployment, deviceDocument } from "../support/documents.ts";
import { makeWorld } from "./world.ts";

/** Returns what each device is sent for the workload, or else why it is blocked there. */
async function resolveOn(propertySets, workload) {
  const world = await makeWorld();
  const names = propertySets.map((_, i) => `gw-${i}`);
  await world.online(...names);
  const devices = names.map((name, i) => deviceDocument(name, { properties: propertySets[i] }));
  await world.apply(...devices, deployment("d", { a: { image: "x", ...workload } }));
  await world.drain();
  const rows = await world.all("query/workloads");
  return names.map((name) => world.targetOf(name).workloads[0] ?? rows.find(({ device }) => device === name).reason);
}

test("templates work in the options of a container, and take their defaults", async () => {
  const [without, given] = await resolveOn([{}, { port: 9000, tty: "ttyACM1", mb: 64, name: "two words" }], {
    ports: ["${{ properties.port ?? 8080 }}:80"],
    volumes: ["/srv/${{ device.name }}:/srv"],
    devices: ["/dev/${{ properties.tty ?? ttyUSB0 }}:/dev/radio"],
    limits: { memory: "${{ properties.mb ?? 1 }}m", cpus: "${{ properties.cpus ?? 0.5 }}" },
    podmanArgs: ["--annotation", 'n=${{ properties.name ?? "" }}', "--annotation=${{ literal }}"],
    command: "serve ${{ properties.port ?? 1 }}",
  });
  expect(without.inputs).toMatchObject({
    ports: ["8080:80"],
    devices: ["/dev/ttyUSB0:/dev/radio"],
    command: ["serve", "1"],
  });
  expect(given.inputs).toEqual({
    image: "x",
    command: ["serve", "9000"],
    ports: ["9000:80"],
    volumes: ["/srv/gw-1:/srv"],
    devices: ["/dev/ttyACM1:/dev/radio"],
    limits: { memory: 64 * 2 ** 20, cpus: 0.5 },
    podmanArgs: ["--annotation", "n=two words", "--annotation=${{ literal }}"],
  });
});

test.each([
  [{ ports: ["${{ properties.x }}:80"] }, "70000", /ports: 70000 is not a port/],
  [{ volumes: ["/srv/${{ properties.x }}"] }, "a:/etc", /volumes: .*may not contain ":"/],
  [{ podmanArgs: ["--hostname", "${{ properties.x }}"] }, "--privileged", /not the option itself/],
  [{ podmanArgs: ["--label=${{ properties.x }}"] }, "io.drover.hash=1", /reserved/],
  [{ limits: { cpus: "${{ properties.x }}" } }, "many", /limits\.cpus: "many" is not a number/],
])("%j is blocked where the value is %s", async (workload, x, expected) => {
  expect((await resolveOn([{ x }], workload))[0]).toMatch(expected);
});

test("the settings that Compose files get change no input, and need no newer agent", async () => {
  const check = { command: ["true"] };
  const [before] = await resolveOn([{}], { healthcheck: check });
  const [after] = await resolveOn([{}], {
    healthcheck: { ...check, onUnhealthy: "report" },
    dockerDefaults: true,
    seedVolumes: ["/d"],
  });
  expect([after.hash, after.needs]).toEqual([before.hash, before.needs]);
  expect(after.settings).toEqual({ onUnhealthy: "report", dockerDefaults: true, seedVolumes: ["/d"] });
});

test("files are read from beside the document, also when their folder is applied", async () => {
  const files = { "/a.yaml": { from: "./conf/a.yaml" }, "/www": { from: "www" } };
  const folder = folderWith({
    "d.yaml": stringify(deployment("d", { a: { image: "x", files } })),
    "conf/a.yaml": "site: ${{ properties.site }}",
    "www/dot.gif": Buffer.from([0xff]),
  });
  for (const path of [folder, join(folder, "d.yaml")]) {
    expect((await readPath(path)).documents[0].workloads.a).toEqual({
      image: "x",
      files: { "/a.yaml": "site: ${{ properties.site }}" },
      binaryFiles: { "/www/dot.gif": "/w==" },
    });
  }
});

test.each([
  [{ a: { files: { "/a": { from: "gone" } } } }, /files\.\/a: .*gone does not exist/],
  [{ a: { ports: ["${{ properties.p ?? http }}:80"] } }, /not a port mapping/],
  [{ a: { healthcheck: { tcp: 1, command: "x" } } }, /exactly one of/],
  [{ a: { devices: ["ttyUSB0"] } }, /is not a device/],
  [{ a: { networkOf: "b", dependsOn: { b: "running" } } }, /must name a container of this deployment/],
  [{ a: { networks: { n: { internal: true } } }, b: { networks: ["n"] } }, /same options as in a/],
])("%j is refused", async (workloads, expected) => {
  const withImages = Object.entries(workloads).map(([name, fields]) => [name, { image: "x", ...fields }]);
  expect((await read(stringify(deployment("d", Object.fromEntries(withImages))))).refusal).toMatch(expected);
});
