/** As much of a commander command as this needs. */
type Documented = {
  commands: readonly Documented[];
  name(): string;
  addHelpText(position: "after", text: string): unknown;
};

/** `examples` are by the words of a command, such as `token create`. */
export function addExamples(parent: Documented, examples: Record<string, string[]>, prefix = ""): void {
  for (const command of parent.commands) {
    const words = prefix + command.name();
    const own = Object.keys(examples).filter((key) => key === words || key.startsWith(`${words} `));
    const lines = own.flatMap((key) => examples[key] ?? []);
    if (lines.length > 0)
      command.addHelpText("after", `\nExample${lines.length > 1 ? "s" : ""}:\n  ${lines.join("\n  ")}`);
    addExamples(command, examples, `${words} `);
  }
}
