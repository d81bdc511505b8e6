import { cpSync, existsSync, readFileSync, readlinkSync, statSync, writeFileSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { execa } from "execa";
import { expect, test } from "vitest";
import { deployment } from "../support/documents.ts";
import { slowTest } from "../support/tiers.ts";
import { service, startFleet } from "./support/fleet.ts";

const unit = "etc/systemd/system/drover-agent.service";

slowTest.skipIf(process.getuid() !== 0)(
  "one executable, baked into an image, enrolls each gateway under its own name",
  async () => {
    const fleet = await startFleet([]);
    const [executable, image, tokenFile] = ["drover-agent", "image", "token"].map((name) => join(fleet.folder, name));
    // The Node 24 of conda-forge is not one file, so it cannot be packed.
    const node = process.env.DROVER_TEST_HOST_NODE ?? process.execPath;
    const env = { PATH: `${dirname(node)}${delimiter}${process.env.PATH}` };
    await execa("npm", ["run", "--silent", "package:agent", "--", "--out", executable], { env });
    writeFileSync(tokenFile, `\uFEFF${(await fleet.ok("token", "create", "--uses", "500")).token}\r\n`);
    await fleet.kill("local");
    await execa(executable, ["install", "--root", image, "--name-from", "hostname", "--token-file", tokenFile], {
      env: { PATH: "" },
    });

    expect(readlinkSync(join(image, "etc/systemd/system/multi-user.target.wants/drover-agent.service"))).toBe(
      `/${unit}`,
    );
    expect(statSync(join(image, "var/lib/drover/application.json")).mode & 0o777).toBe(0o600);
    const text = readFileSync(join(image, unit), "utf8");
    expect(text).toMatch(
      /^ExecStart=\/usr\/local\/bin\/drover-agent run --state \/var\/lib\/drover$.*^KillMode=process$/ms,
    );
    const checked = join(fleet.folder, "drover-agent.service");
    writeFileSync(checked, text.replace("=/usr/local", `=${image}/usr/local`));
    const { all } = await execa("systemd-analyze", ["verify", checked], { all: true });
    expect(all).not.toContain("drover-agent");

    const gateways = ["gw-a", "gw-b"];
    for (const name of gateways) {
      cpSync(join(image, "var/lib/drover"), fleet.stateOf(name), { recursive: true });
      const boot = `hostname ${name}; exec '${image}/usr/local/bin/drover-agent' run --state '${fleet.stateOf(name)}'`;
      await fleet.spawn(name, ["unshare", "--uts", "sh", "-c", boot], "not enrolled yet");
    }
    await fleet.startControlPlane();
    await expect
      .poll(() => fleet.ok("get", "devices"), { interval: 500 })
      .toMatchObject(gateways.map((name) => ({ name, online: true })));
    expect(await fleet.apply(deployment("d", { a: service() }))).toMatchObject({ counts: { done: 2 } });
    expect(existsSync(join(fleet.stateOf("gw-a"), "application.json"))).toBe(false);
  },
);

test("without packaging, install copies the script, which runs by itself", async () => {
  const fleet = await startFleet([]);
  const { token } = await fleet.ok("token", "create");
  const image = join(fleet.folder, "image");
  expect((await fleet.agent("install", "--root", image, "--name", "gw-1", "--token", "cut-off")).exitCode).toBe(2);
  expect(existsSync(image)).toBe(false);
  await fleet.agent("install", "--root", image, "--name", "gw-1", "--token", token, "--state", "/srv/100% $mine");
  const script = "/usr/local/lib/drover/drover-agent.cjs";
  expect(readFileSync(join(image, unit), "utf8")).toContain(`${script} run --state "/srv/100%% $$mine"`);
  expect((await execa(process.execPath, [join(image, script), "--version"])).stdout).toMatch(/^\d+\./);
});

test("doctor passes on a sound gateway without disturbing it, and names what is wrong on another", async () => {
  const fleet = await startFleet();
  const doctor = async () => {
    const { exitCode, json } = await fleet.agent("doctor", "--state", fleet.stateOf("gw-1"), "-o", "json");
    return [exitCode, json.length, ...json.filter(({ ok }) => !ok).map(({ check }) => check)];
  };
  await expect.poll(doctor).toEqual([0, 5]);
  expect(fleet.logged()).not.toContain("no connection");
  await Promise.all([fleet.kill("local"), fleet.kill("gw-1")]);
  expect(await doctor()).toEqual([1, 5, "link"]);
  expect((await fleet.agent("status", "--state", fleet.stateOf("gw-1"))).stdout).toMatch(/gw-1\nAgent: +not running/);
});
