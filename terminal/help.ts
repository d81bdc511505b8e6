import { type Command, Help, type HelpConfiguration } from "commander";

const minDescriptionWidth = 30;

/** In a narrow terminal, prints each description below its option instead of beside it. */
export const fittedHelp: HelpConfiguration = {
  minWidthToWrap: 10,
  formatItem(term, termWidth, description, helper) {
    const width = helper.helpWidth ?? 80;
    if (!description || width - termWidth - 4 >= minDescriptionWidth)
      return Help.prototype.formatItem.call(helper, term, termWidth, description, helper);
    return `  ${term}\n${helper.boxWrap(description, width - 6).replace(/^/gm, "      ")}`;
  },
};

/** Appends examples to each command's help. They are keyed by the full command name, such as `token create`. */
export function addExamples(parent: Command, examples: Record<string, string[]>, prefix = ""): void {
  for (const command of parent.commands) {
    const words = prefix + command.name();
    const own = Object.keys(examples).filter((key) => key === words || key.startsWith(`${words} `));
    const lines = own.flatMap((key) => examples[key] ?? []);
    if (lines.length > 0)
      command.addHelpText("after", `\nExample${lines.length > 1 ? "s" : ""}:\n  ${lines.join("\n  ")}`);
    addExamples(command, examples, `${words} `);
  }
}
