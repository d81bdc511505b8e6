import { resolve } from "node:path";
import { execa } from "execa";

export const builtProgram = (name) => resolve(`dist/${name}.js`);

/** Runs a built program. `json` is its standard output, parsed when asked for. */
export async function runProgram(program, args, { programs = builtProgram, ...options } = {}) {
  const { exitCode, stdout, stderr } = await execa(process.execPath, [programs(program), ...args], {
    reject: false,
    ...options,
  });
  return Object.defineProperty({ exitCode, stdout, stderr }, "json", { get: () => JSON.parse(stdout) });
}
