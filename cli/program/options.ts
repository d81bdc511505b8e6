import { type Command, InvalidArgumentError, Option } from "commander";
import { formatNames } from "../../core/documents/formats.ts";
import { errorMessage } from "../../core/util/errors.ts";
import { parseDuration } from "../../core/validation/units.ts";
import type { OutputFormat } from "../output/print.ts";

export type CommonOptions = { context?: string; output: OutputFormat };

export function collect(value: string, earlier: string[] = []): string[] {
  return [...earlier, value];
}

export function wholeNumber(least: number, most: number): (text: string) => number {
  return (text) => {
    if (/^\d+$/.test(text) && Number(text) >= least && Number(text) <= most) return Number(text);
    throw new InvalidArgumentError(`It must be a whole number from ${least} to ${most}.`);
  };
}

/** Its value is in milliseconds. */
export function durationOption(flags: string, description: string, fallback?: string): Option {
  return new Option(flags, description).default(fallback && parseDuration(fallback), fallback).argParser((text) => {
    try {
      return parseDuration(text);
    } catch (error) {
      throw new InvalidArgumentError(errorMessage(error));
    }
  });
}

export function addFileOptions(command: Command): Command {
  return command
    .option("-f, --file <path>", "a file, a folder, or - for standard input (repeatable)", collect)
    .addOption(new Option("--format <format>", "read files as this format").choices(formatNames))
    .option("--device <name>", "where to run what does not say so itself (repeatable)", collect)
    .addOption(new Option("--where <constraint>", "the same, by constraint").conflicts("device"))
    .addOption(new Option("--all", "the same, on every device").conflicts(["device", "where"]))
    .option("--strict", "refuse a file that would get a warning")
    .option("--secret <VAR=NAME>", "take a variable's value from a secret (repeatable)", collect)
    .option("--name <name>", "the deployment that a Compose file or Horizon policy becomes")
    .option("--project <name>", "what the names of a Compose file's workloads start with; by default --name")
    .option("--profile <name>", "turn a Compose profile on (repeatable)", collect)
    .option("--image <SERVICE=REF>", "the image of a Compose service (repeatable)", collect)
    .option("--image-prefix <repository>", "where the images of services with build: are, each under its name");
}

export function addWaitOptions(command: Command): Command {
  return command
    .addOption(durationOption("--timeout <duration>", "give up when nothing has settled for this long", "5m"))
    .addOption(durationOption("--settle <duration>", "how long a container must run to count as done", "1s"))
    .option("--require-all", "wait for offline and draining devices too");
}

export function addRestartLimit(command: Command): Command {
  return command.option(
    "--max-restarts <count>",
    "refuse to stop more running containers than this",
    wholeNumber(0, 2 ** 31),
  );
}

export function addChangeOptions(command: Command): Command {
  return addRestartLimit(addWaitOptions(command))
    .option("--no-wait", "return once the change is stored")
    .option("--dry-run", "show what would happen, and change nothing");
}
