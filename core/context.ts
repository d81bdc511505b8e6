import { fieldsOf } from "./records.ts";

export const contextFormat = 1;

/** Where a control plane is, and how to prove who is calling. One on AWS holds no credentials. */
export type ContextFile = { format: typeof contextFormat; url: string } & (
  | { kind: "local"; ca: string; token: string }
  | { kind: "aws"; stack: string; region: string; profile?: string }
);

/** Checked without a schema: every command reads a context, and most would load zod for nothing else. */
export function parseContext(json: string): ContextFile | undefined {
  const fields = fieldsOf(json);
  const { format, kind, url, ca, token, stack, region, profile = "" } = fields;
  const texts = kind === "local" ? [ca, token] : kind === "aws" ? [stack, region, profile] : [undefined];
  const isValid = format === contextFormat && [url, ...texts].every((text) => typeof text === "string");
  return isValid ? (fields as ContextFile) : undefined;
}
