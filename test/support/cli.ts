import { resolve } from "node:path";
import { execa } from "execa";

/** Runs a built program. `json` is its standard output, parsed when asked for. */
export async function runProgram(program, args, options = {}) {
  const { exitCode, stdout, stderr } = await execa(process.execPath, [resolve(`dist/${program}.js`), ...args], {
    reject: false,
    ...options,
  });
  return Object.defineProperty({ exitCode, stdout, stderr }, "json", { get: () => JSON.parse(stdout) });
}
