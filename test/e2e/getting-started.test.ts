import { mkdtempSync, readFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { execa } from "execa";
import { expect, inject, onTestFinished, test } from "vitest";
import { podmanSandbox } from "./support/podman-sandbox.ts";

test("the commands of Getting started work as they are written", async () => {
  const page = readFileSync("docs/getting-started.md", "utf8");
  const [build, aliases, ...lines] = [...page.matchAll(/^```sh\n(.*?)\n```/gms)].flatMap(([, text]) =>
    text.split("\n"),
  );
  expect(build).toBe("npm ci && npm run build");

  const { settings, registryPort } = inject("machine");
  const home = mkdtempSync(join(tmpdir(), "drv-"));
  const sandbox = podmanSandbox(home, settings, registryPort, { bridge: true });
  const env = { ...sandbox.env, DROVER_CONTEXT: undefined, XDG_CONFIG_HOME: undefined };
  const shell = (line, options) =>
    execa("bash", ["-O", "expand_aliases", "-c", `${aliases}\n${line}`], { env, all: true, ...options });
  const background = [];
  onTestFinished(async () => {
    for (const { pid } of background) process.kill(-pid);
    await Promise.all(background);
    await sandbox.remove();
  });

  let output = "";
  for (const line of lines) {
    if (line.endsWith(" &")) {
      const child = shell(line.slice(0, -2), { detached: true, reject: false });
      background.push(child);
      await new Promise((resolve) => child.all.on("data", (chunk) => /ready|connected to/.test(chunk) && resolve()));
    } else output += (await shell(line)).all;
  }
  expect(output).toContain("reading from berlin");

  const before = await sandbox.runs();
  await shell(/`(drover set gw-1 interval=5)`/.exec(page)[1]);
  const after = await sandbox.runs();
  expect(Object.keys(after).filter((key) => after[key].id !== before[key].id)).toEqual(["gw-1/sensor"]);
  await shell(/`(drover delete device gw-1)`/.exec(page)[1]);
  expect(await sandbox.runs()).toEqual({});
});
