import { printable } from "../../core/util/text.ts";

export type Log = (message: string) => void;

export const log: Log = (message) => {
  process.stderr.write(`${new Date().toISOString()} ${printable(message)}\n`);
};
