/** The variables that the stack gives each function. */
export type Environment = Record<
  "DROVER_STACK" | "DROVER_TABLE" | "DROVER_QUEUE_URL" | "DROVER_DEVICE_POLICY" | "DROVER_KEY" | "DROVER_ECR",
  string
>;

export function setting(name: keyof Environment): string {
  const value = process.env[name];
  if (!value) throw new Error(`${name} is not set`);
  return value;
}
