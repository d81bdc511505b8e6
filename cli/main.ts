import { CommanderError } from "commander";
import { errorMessage } from "../core/util/errors.ts";
import { printable } from "../core/util/text.ts";
import { exitCodeFor, exitCodes } from "../terminal/exit-codes.ts";
import { makeProgram } from "./program/program.ts";

// EPIPE only means that the reader closed the pipe, as `| head` does. A wait or a control plane keeps running.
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
    // An indented line continues the previous error, so it gets no prefix.
    const lines = errorMessage(error).split("\n").map(printable);
    const text = lines.map((line) => `${line.startsWith(" ") ? "" : "error: "}${line}\n`).join("");
    process.stderr.write(text, () => process.exit(exitCodeFor(error)));
  });
