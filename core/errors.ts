/** Bad input, or a change that a rule forbids. Whoever throws it has changed nothing. */
export class Refusal extends Error {
  override name = "Refusal";
}

/** The catalog is no longer the one that a change was checked against. */
export class Overtaken extends Refusal {
  override name = "Overtaken";
}

/** The control plane could not be reached, or refused the credentials. */
export class Unreachable extends Error {
  override name = "Unreachable";
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
