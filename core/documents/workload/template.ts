import { ValidationError } from "../../util/errors.ts";

const placeholder = /\$\$\{\{|\$\{\{(?:([^{}]*)\}\})?/g;

/** Replaces each `${{ reference }}` with its value. Values are not expanded again, so they cannot inject templates. */
export function renderTemplate(text: string, lookUp: (reference: string) => string): string {
  return text.replace(placeholder, (match: string, inside: string | undefined) => {
    if (match === "$${{") return "${{";
    const reference = inside?.trim() ?? "";
    if (/^(device\.name|properties\.\S+)$/.test(reference)) return lookUp(reference);
    const problem = inside === undefined ? '"${{" is never closed' : `${match} is not known`;
    throw new ValidationError(
      problem.concat(": write ${{ properties.KEY }}, ${{ device.name }}, or $${{ for the text itself"),
    );
  });
}

export function templateReferences(text: string): string[] {
  const references: string[] = [];
  renderTemplate(text, (reference) => {
    references.push(reference);
    return "";
  });
  return references;
}

export function escapeTemplate(text: string): string {
  return text.replaceAll("${{", () => "$${{");
}

export function rejectTemplate(text: string): void {
  if (/\$\{\{\s*(device|properties)\./.test(text)) {
    throw new ValidationError("templates work only in image, command, entrypoint, env, files and the names of secrets");
  }
}
