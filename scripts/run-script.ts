import { ValidationError } from "../core/util/errors.ts";

/** Runs a script and exits with its code. A `ValidationError` prints its message, and any other error its stack. */
export function runScript(main: () => Promise<number>): void {
  main().then(process.exit, (error) => {
    console.error(error instanceof ValidationError ? `error: ${error.message}` : error);
    process.exit(1);
  });
}
