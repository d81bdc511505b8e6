import { ValidationError } from "../../util/errors.ts";
import { checkedBy, Text } from "../../validation/scalars.ts";

const placeholder = /\$\$\{\{|\$\{\{(?:([^{}]*)\}\})?/g;

const expression = /^(device\.name|properties\.\S+?)(?:\s*\?\?\s*(\S.*))?$/s;

/** `fallback` is the default after `??`, if the template has one. */
export type Substitute = (reference: string, fallback: string | undefined) => string;

/** Replaces each `${{ reference }}` with its value. Values are not expanded again, so they cannot inject templates. */
export function renderTemplate(text: string, substitute: Substitute): string {
  return text.replace(placeholder, (match: string, inside: string | undefined) => {
    if (match === "$${{") return "${{";
    const [, reference, fallback] = expression.exec(inside?.trim() ?? "") ?? [];
    if (/^(properties|device)\./.test(fallback ?? ""))
      throw new ValidationError(`the default in ${match} must be a value; put it in quotes if it is meant as text`);
    if (reference) return substitute(reference, fallback?.replace(/^(["'])(.*)\1$/s, "$2"));
    const problem = inside === undefined ? '"${{" is never closed' : `${match} is not known`;
    throw new ValidationError(
      problem.concat(
        ": write ${{ properties.KEY }}, ${{ properties.KEY ?? DEFAULT }}, ${{ device.name }}, or $${{ for the text itself",
      ),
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

/** In fields that release 0.1.0 did not expand, any other text is literal, even if it contains `${{`. */
export function hasTemplate(text: string): boolean {
  return /\$\{\{\s*(device|properties)\./.test(text);
}

export function rejectTemplate(text: string): void {
  if (hasTemplate(text)) throw new ValidationError("templates do not work in this field");
}

/** Text in a field that takes no templates. */
export const Plain = Text.transform(checkedBy(rejectTemplate));

/** Returns a check for text that may be a template. A template is checked now only if it has all its defaults. */
export function orTemplate(check: (text: string) => unknown): (text: string) => void {
  return (text) => {
    let isComplete = true;
    const withDefaults: Substitute = (_, fallback) => {
      isComplete &&= fallback !== undefined;
      return fallback ?? "";
    };
    const rendered = hasTemplate(text) ? renderTemplate(text, withDefaults) : text;
    if (isComplete) check(rendered);
  };
}
