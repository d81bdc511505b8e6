import { execa } from "execa";

/** What goes before a command to give it a network namespace with only loopback. Nothing, if this user cannot make one. */
export async function inOwnNetwork(): Promise<string[]> {
  const prefix = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"];
  const { failed } = await execa("unshare", [...prefix.slice(1), "true"], { reject: false });
  return failed ? [] : prefix;
}
