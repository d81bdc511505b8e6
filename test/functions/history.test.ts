import { execFileSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { noteFields } from "../../cli/change/note.ts";
import { commitOfFiles } from "../../cli/input/git.ts";
import { foldHistory } from "../../core/explain/fold-history.ts";
import { deployment } from "../support/documents.ts";
import { cliFor } from "./cli.ts";
import { makeWorld } from "./world.ts";

const release = (rollout) => deployment("d", { a: { image: "r.test/a:1" } }, { all: true, rollout });

function gitRepository() {
  const root = mkdtempSync(join(tmpdir(), "drover-history-"));
  onTestFinished(() => rmSync(root, { recursive: true }));
  const git = (...args) =>
    execFileSync("git", ["-C", root, "-c", "user.name=t", "-c", "user.email=t@t.test", ...args], { encoding: "utf8" });
  git("init", "-q");
  mkdirSync(join(root, "fleet"));
  const write = (priority) => writeFileSync(join(root, "fleet/d.json"), JSON.stringify({ ...release(), priority }));
  write(1);
  git("add", ".");
  git("commit", "-qm", "first");
  return { root, write, commit: git("rev-parse", "HEAD").trim() };
}

test("the history has each change's message as text, and the commit of its files", async () => {
  const world = await makeWorld();
  const drover = cliFor(world);
  const { root, write, commit } = gitRepository();
  writeFileSync(join(root, "fleet/notes.txt"), "");
  await drover("apply", "-f", join(root, "fleet"), "--no-wait", "-m", "first\u001b[2J\nchange 9");
  write(2);
  await drover("apply", "-f", join(root, "fleet/d.json"), "--no-wait");
  await drover("rollback", "d", "--no-wait", "-m", "undo");

  expect((await drover("history", "-o", "json")).json).toMatchObject([
    { message: "undo" },
    { git: { commit, dirty: true } },
    { message: "first\u001b[2J\nchange 9", git: { commit, dirty: false } },
  ]);
  const { stdout } = await drover("history");
  expect(stdout).toContain(`commit ${commit.slice(0, 12)} (dirty)\n`);
  expect(stdout).toContain(`commit ${commit.slice(0, 12)}\n  > first\\u001b[2J\n  > change 9\n`);

  write(1);
  writeFileSync(join(root, "fleet/new.yaml"), "");
  expect(await commitOfFiles([join(root, "fleet")])).toEqual({ commit, dirty: true });
  expect(await commitOfFiles([join(root, "fleet"), "-"])).toBeUndefined();

  await expect(drover("rollback", "d", "-m", "x".repeat(1001))).rejects.toThrow("1,000 characters");
  const tooLong = { proposal: { type: "apply", documents: [] }, id: randomUUID(), after: 0, message: "x".repeat(1001) };
  await expect(world.call("changes", tooLong)).rejects.toThrow("400");
});

test("a control plane that cannot store a message is not sent one, and the operator is told", () => {
  const write = vi.spyOn(process.stderr, "write").mockReturnValue(true);
  onTestFinished(() => write.mockRestore());
  expect(noteFields({}, { message: "m", git: { commit: "c", dirty: false } })).toEqual({});
  expect(write.mock.calls).toEqual([[expect.stringContaining("too old to store the message")]]);
});

test("the table folds a rollout's steps under its change, and JSON keeps each as an entry", async () => {
  const world = await makeWorld();
  const drover = cliFor(world);
  await world.online("gw-1");
  const { change } = (await world.apply(release({ waves: [1] }))).watch;
  await world.drain();
  await drover("rollout", "pause", "d", "-m", "lunch");

  expect((await drover("history", "d", "-o", "json")).json).toMatchObject([
    { automatic: false, message: "lunch" },
    { automatic: true, causedBy: change },
    { change },
  ]);
  const { stdout } = await drover("history", "--limit", "2");
  expect(stdout.match(/^change \d+/gm)).toEqual([`change ${change + 2}`, `change ${change}`]);
  expect(stdout).toMatch(/^ {2}then .* deployment d: rollout admitted, wave 1 of 2: gw-1$/m);
});

test("the end of a device's deletion is folded under the change that asked for it", () => {
  const entry = (change, automatic, act) => ({ change, automatic, acts: [{ kind: "Device", name: "gw", ...act }] });
  const entries = [entry(3, true), entry(2, false), entry(1, false, { startsDeletion: true })];
  expect(foldHistory(entries)).toMatchObject([
    { change: 2, steps: [] },
    { change: 1, steps: [{ change: 3 }] },
  ]);
  expect(foldHistory(entries.slice(0, 2))).toHaveLength(2);
});

test("the history lists tokens among the changes, without their secrets, and --since cuts both", async () => {
  const world = await makeWorld();
  const drover = cliFor(world);
  world.clock = Date.now() - 8 * 86_400_000;
  const { id, token } = await world.call("tokens", { ttlMs: 1000, uses: 5 });
  expect((await drover("history")).stdout).toContain("create: 5 uses for any new name");
  await world.apply(release());
  world.clock = Date.now();
  await world.call("tokens/revoke", { id });
  await world.setSecret("s", "v");

  const headings = async (...flags) => (await drover("history", ...flags)).stdout.match(/^\S+ \S+/gm);
  expect(await headings()).toEqual(["change 2", `token ${id}`, "change 1", `token ${id}`]);
  expect(await headings("--since", "7d")).toEqual(["change 2", `token ${id}`]);
  expect(await headings("d")).toEqual(["change 1"]);
  const { json, stdout } = await drover("history", "-o", "json");
  expect(json).toMatchObject([{ change: 2 }, { change: 1, tokenEvents: [{ action: "revoke" }, { action: "create" }] }]);
  expect(stdout).not.toContain(token);
  expect((await drover("history", "--tokens", "--since", "7d", "-o", "json")).json).toMatchObject([
    { token: id, action: "revoke", by: "tester" },
  ]);
});
