import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { runProgram } from "../support/cli.ts";
import { deployment, deviceDocument } from "../support/documents.ts";
import { slowTest } from "../support/tiers.ts";
import { service, startFleet } from "./support/fleet.ts";
import { longTestPodmans } from "./support/podman-sandbox.ts";

const setSecret = (fleet, name, input, ...flags) =>
  runProgram("drover", ["secret", "set", name, "--settle", "0s", "-o", "json", ...flags], { env: fleet.env, input });

/** The files under a folder that hold the value, as it is or in base64. */
function filesWith(folder, value) {
  const files = readdirSync(folder, { recursive: true }).map((name) => join(folder, name));
  const forms = [value, Buffer.from(value).toString("base64")];
  return files.filter(
    (file) =>
      statSync(file, { throwIfNoEntry: false })?.isFile() && forms.some((form) => readFileSync(file).includes(form)),
  );
}

describe.for(longTestPodmans("system"))("on $title", ({ prefix, missing }) => {
  test.skipIf(missing)("a secret reaches only its consumers, shows nowhere else, and restarts only them", async () => {
    const fleet = await startFleet(["gw-1", "gw-2"], { prefix, fresh: true });
    const calls = join(fleet.folder, "calls");
    fleet.shim("podman", `echo "$@" >>'${calls}'; exec podman "$@"`);
    const [token, key] = ["hunter2-'t' \"é\"", `k3y-material\n${"x".repeat(10_000)}\n`];
    const consumers = deployment(
      "consumers",
      {
        env: service({ env: { TOKEN: { secret: "token-${{ properties.site }}" } } }),
        file: service({ user: "1000", files: { "/run/key": { secret: "key" } } }),
      },
      { devices: ["gw-1"] },
    );
    const file = fleet.file(
      deviceDocument("gw-1", { properties: { site: "a" } }),
      consumers,
      deployment("all", { plain: service() }),
    );
    const blocked = await fleet.drover("apply", "-f", file);
    expect([blocked.exitCode, blocked.stderr]).toEqual([1, expect.stringContaining("the secret token-a is not set")]);
    const outputs = [await setSecret(fleet, "token-a", token), await setSecret(fleet, "key", key)];
    expect(await fleet.podman("exec", "drover.gw-1.env", "sh", "-c", 'printf %s "$TOKEN"')).toBe(token);
    expect(await fleet.podman("exec", "drover.gw-1.file", "cat", "/run/key")).toBe(key.trimEnd());

    for (const command of ["secret list", "describe device gw-1", "get deployments", "secret set key --dry-run"]) {
      outputs.push(await fleet.drover(...command.split(" "), "-o", "json"));
    }
    expect(JSON.stringify(outputs) + fleet.logged() + readFileSync(calls, "utf8")).not.toMatch(/hunter2|k3y-material/);
    expect(outputs.at(-1).json.actions).toMatchObject([
      { workload: "file", action: "replace", fields: ["files./run/key"] },
    ]);
    const inspected = await fleet.podman("inspect", "drover.gw-1.env", "drover.gw-1.file");
    const masks = !/ 4\./.test(await fleet.podman("--version"));
    expect([inspected.includes("hunter2"), inspected.includes("k3y-material")]).toEqual([!masks, false]);
    for (const folder of [fleet.data, fleet.stateOf("gw-2")]) expect(filesWith(folder, token)).toEqual([]);
    expect(filesWith(fleet.stateOf("gw-1"), token).map((path) => statSync(path).mode & 0o777)).toEqual([0o600]);

    const before = await fleet.runs();
    expect((await setSecret(fleet, "token-a", token)).json).toMatchObject({ stored: false });
    expect((await setSecret(fleet, "token-a", "rotated")).json).toMatchObject({ counts: { done: 1 } });
    const after = await fleet.runs();
    expect(Object.keys(after).filter((name) => after[name].startedAt !== before[name].startedAt)).toEqual(["gw-1/env"]);

    for (const name of ["key", "token-a"]) {
      expect(await fleet.drover("secret", "delete", name)).toMatchObject({
        exitCode: 2,
        stderr: expect.stringContaining("in use"),
      });
    }
    await fleet.ok("delete", "deployment", "consumers");
    await fleet.ok("secret", "delete", "key");
    expect((await fleet.ok("secret", "list")).map(({ name }) => name)).toEqual(["token-a"]);
    expect([await fleet.podman("secret", "ls", "--format={{.Name}}"), filesWith(fleet.stateOf("gw-1"), key)]).toEqual([
      "",
      [],
    ]);
  });
});

slowTest("a private registry is pulled from once it has a login, which is not kept and restarts nothing", async () => {
  const fleet = await startFleet();
  fleet.registry.requireLogin("reader:pa55word");
  const file = fleet.file(deployment("d", { a: service({ image: `127.0.0.1:${fleet.registry.port}/test/app:1` }) }));
  expect(await fleet.drover("apply", "-f", file)).toMatchObject({
    exitCode: 1,
    stderr: expect.stringMatching(/unauthorized|authentication/),
  });
  expect(
    await setSecret(fleet, "login", "reader:pa55word\n", "--registry", `127.0.0.1:${fleet.registry.port}`),
  ).toMatchObject({ exitCode: 0 });
  await fleet.inSync();
  await fleet.ok("apply", "-f", file);
  const runs = await fleet.runs();
  expect(filesWith(fleet.stateOf("gw-1"), "reader:pa55word")).toEqual([]);

  await setSecret(fleet, "login", "reader:other");
  await fleet.inSync();
  expect(await fleet.runs()).toEqual(runs);
  expect((await fleet.drover("secret", "delete", "login")).exitCode).toBe(2);
});
