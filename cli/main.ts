import { CommanderError } from "commander";
import { messageOf } from "../core/errors.ts";
import { exitCodeOf, exitCodes } from "../core/exit-codes.ts";
import { printable } from "../core/text.ts";
import { makeProgram } from "./program.ts";

// The reader has what it wanted, as with `| head`. A wait or a control plane goes on.
for (const stream of [process.stdout, process.stderr]) {
  stream.on("error", (error: NodeJS.ErrnoException) => {
    if (error.code !== "EPIPE") throw error;
  });
}

makeProgram()
  .parseAsync()
  .catch((error: unknown) => {
    if (error instanceof CommanderError) {
      process.exitCode = error.exitCode === 0 ? 0 : exitCodes.refused;
      return;
    }
    // A line that is indented continues the one before it.
    const lines = messageOf(error).split("\n").map(printable);
    const text = lines.map((line) => `${line.startsWith(" ") ? "" : "error: "}${line}\n`).join("");
    process.stderr.write(text, () => process.exit(exitCodeOf(error)));
  });
