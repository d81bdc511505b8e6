/** Bad input, or a change that a rule forbids. Whoever throws it has changed nothing. */
export class Refusal extends Error {
  override name = "Refusal";
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
