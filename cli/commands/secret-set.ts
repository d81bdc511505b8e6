import { createInterface } from "node:readline/promises";
import { ValidationError } from "../../core/util/errors.ts";
import { limits } from "../../core/util/limits.ts";
import { checkName } from "../../core/validation/names.ts";
import { type ChangeOptions, submitChange } from "../change/submit.ts";
import { warn } from "../output/print.ts";

/** The interface has no output stream, so the typed value is not echoed. */
async function prompt(): Promise<Buffer> {
  const terminal = createInterface({ input: process.stdin, terminal: true });
  process.stderr.write("Value (not shown): ");
  const value = await new Promise<string>((resolve) => terminal.once("line", resolve).once("close", () => resolve("")));
  terminal.close();
  process.stderr.write("\n");
  return Buffer.from(value);
}

async function readPipe(): Promise<Buffer> {
  let value = Buffer.alloc(0);
  for await (const chunk of process.stdin) {
    value = Buffer.concat([value, chunk]);
    if (value.length > limits.secretBytes) throw new ValidationError("the secret's value is over the limit of 64 KiB");
  }
  return value;
}

export async function run(options: ChangeOptions & { registry?: string }, name: string): Promise<number> {
  const { registry, force } = options;
  checkName(name);
  const proposal = { type: "set-secret", name, registry, force } as const;
  if (options.dryRun) return submitChange(proposal, options);

  const value = await (process.stdin.isTTY ? prompt() : readPipe());
  if (value.length === 0) throw new ValidationError("the secret's value is empty; give it on standard input");
  if (registry && !value.includes(":")) throw new ValidationError("a registry's login is USER:PASSWORD");
  if (!registry && value.indexOf("\n") === value.length - 1) {
    warn("the value ends with a line break, which is kept; printf writes none");
  }
  return submitChange(proposal, options, value.toString("base64"));
}
