import { byteLength, limits } from "../../util/limits.ts";

type Fields = {
  env?: Readonly<Record<string, unknown>>;
  entrypoint?: readonly string[];
  volumes?: readonly string[];
  user?: string;
  workdir?: string;
};

export const oversizedArgumentMessage =
  "is over Linux's limit of 128 KiB for one argument, with its name and podman's flag";

/**
 * Returns the path of a field that podman could not be started with. The agent passes each value joined to its flag,
 * as in `--env=NAME=value`, and Linux's limit applies to that whole argument.
 */
export function findOversizedArgument({
  env = {},
  entrypoint,
  volumes = [],
  user,
  workdir,
}: Fields): string[] | undefined {
  const candidates: [path: string[], argument: string][] = [
    ...Object.entries(env).map(([name, value]): [string[], string] => [["env", name], `--env=${name}=${value}`]),
    ...volumes.map((volume): [string[], string] => [["volumes"], `--volume=${volume}`]),
    [["entrypoint"], `--entrypoint=${JSON.stringify(entrypoint)}`],
    [["user"], `--user=${user}`],
    [["workdir"], `--workdir=${workdir}`],
  ];
  return candidates.find(([, argument]) => byteLength(argument) > limits.argumentBytes)?.[0];
}
