import { execa } from "execa";

/**
 * Returns a command prefix that enters a new network namespace with only loopback. It is empty if this user lacks the
 * permission.
 */
export async function inOwnNetwork(): Promise<string[]> {
  const prefix = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"];
  const { failed } = await execa("unshare", [...prefix.slice(1), "true"], { reject: false });
  return failed ? [] : prefix;
}
