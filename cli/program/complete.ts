import type { Command, Option } from "commander";

/**
 * Returns completions for `partial`, given the complete words after `drover`. If there are none, the shell offers
 * files.
 */
export function candidatesAfter(program: Command, typed: readonly string[], partial: string): string[] {
  let command = program;
  let options = program.options;
  let operands = 0;
  let awaiting: Option | undefined;
  for (const word of typed) {
    const inner = operands === 0 && command.commands.find((candidate) => candidate.name() === word);
    if (awaiting) awaiting = undefined;
    else if (word.startsWith("-"))
      awaiting = options.find(({ long, short, required }) => required && (long === word || short === word));
    else if (inner) [command, options] = [inner, [...inner.options, ...options]];
    else operands++;
  }
  const offered = (): readonly string[] => {
    if (awaiting) return awaiting.argChoices ?? [];
    if (partial.startsWith("-")) return [...options.flatMap(({ long }) => long ?? []), "--help"];
    const inner = command.createHelp().visibleCommands(command);
    return command.registeredArguments[operands]?.argChoices ?? inner.map((candidate) => candidate.name());
  };
  return offered().filter((candidate) => candidate.startsWith(partial));
}
