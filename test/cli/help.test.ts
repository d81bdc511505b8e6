import { mkdtempSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Command } from "commander";
import { execa } from "execa";
import { afterAll, describe, expect, test } from "vitest";
import { examples } from "../../cli/program/examples.ts";
import { makeProgram } from "../../cli/program/program.ts";
import { documentKinds } from "../../core/documents/kinds.ts";
import { builtProgram, runProgram } from "../support/cli.ts";

const leafCommands = (command: Command) =>
  command.commands.length > 0 ? command.commands.flatMap(leafCommands) : [command];
const commandPath = (command) =>
  command.parent?.parent ? `${command.parent.name()} ${command.name()}` : command.name();

/** Returns the command that a line would run, and throws if its arguments are invalid. */
function parseCommandLine(line) {
  const program = makeProgram();
  let ran = "";
  for (const leaf of leafCommands(program)) leaf.action(() => (ran = commandPath(leaf)));
  const words = [...line.matchAll(/"([^"]*)"|'([^']*)'|(\S+)/g)].map(([, double, single, bare]) => ({
    text: double ?? single ?? bare,
    bare,
  }));
  const end = words.findIndex(({ bare }) => /^[<>|#&]/.test(bare ?? ""));
  program.parse(
    words.slice(1, end < 0 ? undefined : end).map(({ text }) => text),
    { from: "user" },
  );
  return ran;
}

test("every command's help has an example, which the command accepts", async () => {
  const commands = leafCommands(makeProgram())
    .map(commandPath)
    .filter((words) => words !== "__complete");
  expect(Object.keys(examples).sort()).toEqual(commands.sort());
  for (const [words, lines] of Object.entries(examples))
    for (const line of lines) expect(parseCommandLine(line)).toBe(words);
  expect((await runProgram("drover", ["token", "revoke", "--help"])).stdout).toContain(
    "Example:\n  drover token revoke",
  );
  for (const name of ["enroll", "run", "install", "status", "doctor"])
    expect((await runProgram("drover-agent", [name, "--help"])).stdout).toContain(`:\n  drover-agent ${name}`);
});

test("every drover command in the manual is one that the program accepts", () => {
  const pages = [
    "README.md",
    ...readdirSync("docs")
      .filter((name) => name.endsWith(".md"))
      .map((name) => `docs/${name}`),
  ];
  const blocks = pages.flatMap((page) => [...readFileSync(page, "utf8").matchAll(/^```(?:sh|console)\n(.*?)^```/gms)]);
  const lines = blocks.flatMap(([, text]) => text.replace(/\\\n/g, " ").match(/(?<=^|^\$ |\| )drover .*/gm) ?? []);
  expect(lines.length).toBeGreaterThan(20);
  for (const line of lines) expect(() => parseCommandLine(line), line).not.toThrow();
});

describe("completion", () => {
  const folder = mkdtempSync(join(tmpdir(), "drover-shell-"));
  symlinkSync(builtProgram("drover"), join(folder, "drover"));
  writeFileSync(join(folder, "fleet.yaml"), "");
  afterAll(() => rmSync(folder, { recursive: true }));

  /** Zsh completes only on a terminal, so its script replaces `compdef` and `compadd` with stubs. */
  const scripts = {
    bash: 'source <(drover completion bash); read -ra COMP_WORDS <<<"$LINE."; COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); COMP_WORDS[-1]=${COMP_WORDS[-1]%.}; _drover; printf "%s\\n" "${COMPREPLY[@]}"',
    zsh: 'compdef() { completer=$1 }; compadd() { shift; print -l -- $@ }; source <(drover completion zsh); words=("${(@s: :)LINE}"); CURRENT=$#words; $completer',
    fish: 'drover completion fish | source; complete -C "$LINE"',
  };
  async function complete(shell, LINE) {
    const env = { LINE, HOME: folder, PATH: `${folder}:${process.env.PATH}` };
    const flags = shell === "fish" ? ["--no-config"] : [];
    return (await execa(shell, [...flags, "-c", scripts[shell]], { env, cwd: folder })).stdout.split("\n").sort();
  }

  test.each(Object.keys(scripts))("in %s offers commands, flags and choices", async (shell) => {
    expect(await complete(shell, "drover ro")).toEqual(["rollback", "rollout"]);
    expect(await complete(shell, "drover --context x token create --t")).toEqual(["--ttl"]);
    expect(await complete(shell, "drover get devices -o ")).toEqual(["json", "table", "yaml"]);
    expect(await complete(shell, "drover describe ")).toEqual(["deployment", "device"]);
  });

  test("falls back on files", async () => {
    expect(await complete("fish", "drover apply -f fl")).toEqual(["fleet.yaml"]);
  });
});

test("get and delete accept every kind of document, in the singular and the plural", () => {
  for (const { kind } of documentKinds) {
    for (const word of [kind.toLowerCase(), `${kind.toLowerCase()}s`])
      for (const command of ["get", "delete"]) expect(parseCommandLine(`drover ${command} ${word} a`)).toBe(command);
  }
  expect(parseCommandLine("drover get workloads")).toBe("get");
});
