import { ValidationError } from "../util/errors.ts";

export const factPrefix = "drover.";

export function checkName(name: string): void {
  if (!/^[A-Za-z0-9_-]{1,63}$/.test(name) || name === "__proto__") {
    throw new ValidationError(`${JSON.stringify(name.slice(0, 80))} is not a name: use 1 to 63 of A-Z a-z 0-9 _ -`);
  }
}
