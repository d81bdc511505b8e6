import { ValidationError } from "../core/util/errors.ts";

/** A refusal is for the user to read, and anything else is a bug that needs its stack. */
export function runScript(main: () => Promise<number>): void {
  main().then(process.exit, (error) => {
    console.error(error instanceof ValidationError ? `error: ${error.message}` : error);
    process.exit(1);
  });
}
