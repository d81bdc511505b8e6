import { randomBytes } from "node:crypto";
import { copyFileSync, existsSync, mkdirSync, readdirSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { describe, expect, inject, onTestFinished, test } from "vitest";
import { toToml } from "../../scripts/machine/podman-settings.ts";
import { builtProgram } from "../support/cli.ts";
import { deployment } from "../support/documents.ts";
import { slowTest } from "../support/tiers.ts";
import { service, startFleet } from "./support/fleet.ts";
import { layerOf, meteredRegistry, newRepository, pushOnBusybox, randomLayer } from "./support/large-images.ts";
import { longTestPodmans, podmans } from "./support/podman-sandbox.ts";

const MB = 1_000_000;

async function setUp(prefix, bytes = 8 * MB) {
  const fleet = await startFleet(["gw-1"], { prefix });
  const [link, repository] = [await meteredRegistry(fleet.folder), newRepository()];
  const { size } = await pushOnBusybox(`${repository}:1`, [randomLayer(fleet.folder, bytes)]);
  const folder = join(fleet.stateOf("gw-1"), "workloads/.downloads");
  const listFolders = () => (existsSync(folder) ? readdirSync(folder).map((name) => join(folder, name)) : []);
  const listBlobs = () =>
    listFolders().flatMap((path) =>
      readdirSync(path).flatMap((name) => (/^sha256/.test(name) ? join(path, name) : [])),
    );
  const image = `metered.test/${repository}:1`;
  return {
    ...{ fleet, link, size, image, listFolders, listBlobs },
    app: deployment("d", { app: service({ image }) }),
    storedBytes: () => listBlobs().reduce((sum, path) => sum + statSync(path).size, 0),
  };
}

const expectRunning = (fleet) => expect.poll(fleet.states).toEqual({ "gw-1/app": "running" });

describe.each(longTestPodmans("system"))("on $title", ({ prefix, missing }) => {
  test.skipIf(missing)("a pull shows its progress, and resumes after cuts and a killed agent", async () => {
    const { fleet, link, size, image, app, listFolders, storedBytes } = await setUp(prefix);
    Object.assign(link, { cutsAt: [3 * MB, 4 * MB, 5 * MB, 7 * MB, 8 * MB], stallsAt: 6 * MB });
    const applied = fleet.drover("apply", "-f", fleet.file(app), "--settle", "0s", "--require-all");
    await expect.poll(storedBytes).toBe(6 * MB);
    const pull = { bytes: 6 * MB, total: expect.closeTo(size, -4) };
    const reason = `downloaded 6.0 MB of ${(size / MB).toFixed(1)} MB`;
    await expect.poll(fleet.workloads).toMatchObject({ "gw-1/app": { state: "pulling", reason, pull } });
    expect((await fleet.drover("get", "workloads")).stdout).toContain(reason);

    await fleet.kill("gw-1");
    link.stallsAt = Number.POSITIVE_INFINITY;
    await fleet.startAgent("gw-1");
    expect(await applied).toMatchObject({ exitCode: 0, stderr: expect.stringContaining(`app: pulling: ${reason}`) });
    expect(link.cutsAt).toEqual([]);
    expect(link.blobBytes).toBeLessThan(size * 1.02);
    expect(await fleet.podman("images", "--format={{.Repository}}:{{.Tag}}")).toBe(image);
    expect(listFolders()).toEqual([]);
  });
});

slowTest("podman refuses a download that was damaged on the disk, and the next attempt starts over", async () => {
  const { fleet, link, app, listBlobs, storedBytes } = await setUp();
  link.stallsAt = 6 * MB;
  await fleet.applyNoWait(app);
  await expect.poll(storedBytes).toBe(6 * MB);
  await fleet.kill("gw-1");
  for (const path of listBlobs().filter((one) => statSync(one).size > 3 * MB))
    writeFileSync(path, randomBytes(statSync(path).size));
  link.reset();
  await fleet.startAgent("gw-1");
  await expectRunning(fleet);
  expect(fleet.logged()).toMatch(/Digest did not match/i);
});

slowTest("a download survives an outage of the registry, and goes when its workload does", async () => {
  const { fleet, link, app, listFolders, storedBytes } = await setUp();
  link.cutsAt = [6 * MB];
  link.intercept = (_, outgoing) => link.cutsAt.length === 0 && Boolean(outgoing.writeHead(503).end());
  const failed = fleet.nextLog(/will resume: .* HTTP 503/);
  await fleet.applyNoWait(app);
  await failed;
  await fleet.nextLog(/will resume: .* HTTP 503/);
  // The cut ends one layer's connection, and the other layer may still be arriving.
  expect(link.blobBytes).toBeGreaterThanOrEqual(6 * MB);
  expect(storedBytes()).toBe(link.blobBytes);
  await fleet.ok("delete", "deployment", "d");
  await expect.poll(listFolders).toEqual([]);
});

slowTest("a registry that ignores ranges starts a layer over, and the pull succeeds", async () => {
  const { fleet, link, app } = await setUp();
  Object.assign(link, { ranges: "none", cutsAt: [6 * MB] });
  await fleet.apply(app);
  expect(fleet.logged()).not.toMatch(/directly|will resume/);
});

slowTest("podman's signature policy and its blocked registries still apply", async () => {
  const { fleet, link, app } = await setUp(undefined, 1000);
  const folder = join(fleet.folder, ".config/containers");
  const transports = { docker: { "metered.test": [{ type: "reject" }] } };
  const policy = { default: [{ type: "insecureAcceptAnything" }], transports };
  writeFileSync(join(folder, "policy.json"), JSON.stringify(policy));
  await fleet.applyNoWait(app);
  const failsWith = (text) => ({ "gw-1/app": { state: "retrying", reason: expect.stringContaining(text) } });
  await expect.poll(fleet.workloads).toMatchObject(failsWith("rejected by policy"));

  writeFileSync(join(folder, "policy.json"), JSON.stringify({ default: policy.default }));
  writeFileSync(join(folder, "registries.conf.d/z.conf"), '[[registry]]\nlocation = "metered.test"\nblocked = true\n');
  await expect.poll(fleet.workloads).toMatchObject(failsWith("blocked"));
  expect(link.blobBytes).toBe(0);
});

describe.skipIf(process.getuid() !== 0)("as root", () => {
  slowTest("a state directory with no room for the download leaves the pull to podman", async () => {
    const fleet = await startFleet([]);
    mkdirSync(fleet.stateOf("gw-1"));
    await execa("mount", ["-t", "tmpfs", "-o", "size=8m", "tmpfs", fleet.stateOf("gw-1")]);
    await fleet.enroll("gw-1");
    await fleet.startAgent("gw-1");
    const [link, repository] = [await meteredRegistry(fleet.folder), newRepository()];
    const { size } = await pushOnBusybox(`${repository}:1`, [randomLayer(fleet.folder, 8 * MB)]);
    await fleet.apply(deployment("d", { app: service({ image: `metered.test/${repository}:1` }) }));
    expect(fleet.logged()).toContain("the disk has no room for a copy of the download");
    expect(link.blobBytes).toBeLessThan(size * 1.02);
  });

  slowTest("a rootless agent resumes, and its image is in the user's own store", async () => {
    const fleet = await startFleet([]);
    await fleet.enroll("gw-1");
    const [home, nobody] = [
      join(fleet.folder, "home"),
      ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"],
    ];
    const [link, repository] = [await meteredRegistry(home), newRepository()];
    const { size } = await pushOnBusybox(`${repository}:1`, [randomLayer(fleet.folder, 4 * MB)]);
    // This user has no subordinate IDs.
    const storage = { storage: { driver: "vfs" }, "storage.options.vfs": { ignore_chown_errors: "true" } };
    writeFileSync(join(home, ".config/containers/storage.conf"), toToml(storage));
    mkdirSync(join(home, "run"), { mode: 0o700 });
    copyFileSync(builtProgram("drover-agent"), join(home, "agent.cjs"));
    await execa("chown", ["-R", "65534:65534", fleet.folder]);
    const [file, ...asUser] = [
      ...nobody,
      "env",
      "-i",
      "-C",
      home,
      `HOME=${home}`,
      `XDG_RUNTIME_DIR=${home}/run`,
      "PATH=/usr/bin",
    ];
    onTestFinished(() => execa(file, [...asUser, "podman", "system", "migrate"]));
    const agent = [process.execPath, "agent.cjs", "run", "--state", fleet.stateOf("gw-1")];
    await fleet.spawn("gw-1", [file, ...asUser, ...agent], "connected to");

    link.cutsAt = [3 * MB, 4 * MB];
    const image = `metered.test/${repository}:1`;
    await fleet.applyNoWait(deployment("d", { app: service({ image, dependsOn: { "gw-2/never": "running" } }) }));
    await expect.poll(fleet.workloads).toMatchObject({ "gw-1/app": { reasonCode: "WaitingForDependency" } });
    await execa(file, [...asUser, "podman", "image", "exists", image]);
    expect(link.cutsAt).toEqual([]);
    expect(link.blobBytes).toBeLessThan(size * 1.02);
    await fleet.kill("gw-1");
  });
});

describe.skipIf(podmans[1].missing)("a partial pull", () => {
  async function setUpChunked() {
    const fleet = await startFleet(["gw-1"], { prefix: podmans[1].prefix });
    const [link, repository] = [await meteredRegistry(fleet.folder), newRepository()];
    const files = Object.fromEntries(Array.from({ length: 80 }, (_, i) => [`f${i}`, randomBytes(50_000)]));
    const builder = join(fleet.folder, "builder");
    mkdirSync(builder);
    const build = (...args) =>
      fleet.podman(`--root=${builder}/root`, `--runroot=${builder}/run`, `--tmpdir=${builder}/tmp`, ...args);
    const registry = `127.0.0.1:${inject("machine").registryPort}`;
    for (const tag of ["1", "2"]) {
      const layer = layerOf(fleet.folder, { ...files, f10: `first ${tag}`, f50: `second ${tag}` });
      await pushOnBusybox(`${repository}-gzip:${tag}`, [layer]);
      const id = await build("pull", "--quiet", "--tls-verify=false", `${registry}/${repository}-gzip:${tag}`);
      const options = ["--tls-verify=false", "--compression-format=zstd:chunked", "--force-compression"];
      await build("push", ...options, id, `${registry}/${repository}:${tag}`);
    }
    const release = (tag, partialPull) =>
      fleet.apply(deployment("d", { app: service({ image: `metered.test/${repository}:${tag}`, partialPull }) }));
    const readChanges = async () => fleet.podman("exec", (await fleet.runs())["gw-1/app"].id, "cat", "/f10", "/f50");
    return { fleet, link, release, readChanges };
  }

  test("downloads only the files that changed, from a registry that serves one range at a time", async () => {
    const { fleet, link, release, readChanges } = await setUpChunked();
    Object.assign(link, { ranges: "one", cutsAt: [2 * MB, 3 * MB] });
    await release("1", true);
    expect(link.cutsAt).toEqual([]);
    link.reset();
    await release("2", true);
    expect(await readChanges()).toBe("first 2second 2");
    expect(link.bytes).toBeLessThan(100_000);
    expect(fleet.logged()).not.toMatch(/directly|pulled whole/);
  });

  slowTest("is not made unless it is asked for, and falls back if the registry serves no ranges", async () => {
    const { fleet, link, release, readChanges } = await setUpChunked();
    link.ranges = "none";
    await release("1");
    expect(fleet.logged()).not.toMatch(/pulled whole/);
    await release("2", true);
    expect(await readChanges()).toBe("first 2second 2");
    expect(fleet.logged()).toMatch(/pulled whole: the registry does not serve ranges/);
    expect(fleet.logged()).not.toMatch(/directly/);
  });
});
