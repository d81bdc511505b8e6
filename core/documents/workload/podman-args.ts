import { ValidationError } from "../../util/errors.ts";

/** One option of `podman run`. `name` is its long name, and `words` are the arguments as they were written. */
export type PodmanOption = { name: string; value?: string; words: string[] };

export const labelPrefix = "io.drover.";

const longNames: Record<string, string> = {
  a: "attach",
  c: "cpu-shares",
  d: "detach",
  e: "env",
  h: "hostname",
  i: "interactive",
  l: "label",
  m: "memory",
  P: "publish-all",
  p: "publish",
  q: "quiet",
  t: "tty",
  u: "user",
  v: "volume",
  w: "workdir",
};

const switches = new Set(
  `detach disable-content-trust env-host help http-proxy init interactive no-healthcheck no-hostname no-hosts
  oom-kill-disable passwd privileged publish-all quiet read-only read-only-tmpfs replace rm rmi rootfs sig-proxy
  tls-verify tty unsetenv-all`.split(/\s+/),
);

function takeLong(word: string, rest: string[]): PodmanOption {
  const [, name = "", value] = /^--([^=]*)(?:=(.*))?$/s.exec(word) ?? [];
  const following = rest[0];
  // An unknown option is assumed to take a value if one follows it. Podman validates it later.
  if (value !== undefined || switches.has(name) || following === undefined || /^-\D/.test(following)) {
    return { name, value, words: [word] };
  }
  rest.shift();
  return { name, value: following, words: [word, following] };
}

/** Parses the first option of a cluster such as `-itp80:80`, and puts the others back into `rest`. */
function takeShort(word: string, rest: string[]): PodmanOption {
  // Each switch copies the rest of the word, which would take quadratic time without a limit.
  if (/^-[dPiqt]{65}/.test(word)) throw new ValidationError("one argument cannot combine more than 64 switches");
  const flag = word.slice(0, 2);
  const name = longNames[word.charAt(1)] ?? word.charAt(1);
  const tail = word.slice(2);
  if (tail.startsWith("=")) return { name, value: tail.slice(1), words: [word] };
  if (switches.has(name)) {
    if (tail) rest.unshift(`-${tail}`);
    return { name, words: [flag] };
  }
  const value = tail || rest.shift();
  return { name, value, words: tail || value === undefined ? [word] : [flag, value] };
}

export function parsePodmanArgs(args: readonly string[]): PodmanOption[] {
  const rest = [...args];
  const options: PodmanOption[] = [];
  for (let word = rest.shift(); word !== undefined; word = rest.shift()) {
    if (!/^--?[^-]/.test(word)) {
      throw new ValidationError(`${JSON.stringify(word)} is not an option, and podman would take it for the image`);
    }
    options.push(word.startsWith("--") ? takeLong(word, rest) : takeShort(word, rest));
  }
  return options;
}

/** Returns the values that are given to any of these options, in order. */
export function valuesOf(options: readonly PodmanOption[], ...names: string[]): string[] {
  return options.flatMap(({ name, value }) => (names.includes(name) && value) || []);
}

const reserved = new Map([
  ["rm", "the agent needs the exited container to read its exit code"],
  ["rmi", "the agent needs the exited container to read its exit code"],
  ["restart", "use the workload's restart field"],
  ["detach", "the agent always detaches"],
  ["replace", "it would remove a container that is not Drover's"],
  ["pull", "the agent pulls, before it stops the old container"],
  ["rootfs", "a workload runs its image"],
  ["help", "it would start nothing"],
]);

/** Rejects options that would hide a container from the agent, or interfere with how the agent restarts it. */
export function checkPodmanArgs(args: readonly string[]): void {
  for (const { name, value, words } of parsePodmanArgs(args)) {
    const reason = reserved.get(name);
    if (reason) throw new ValidationError(`${words[0]} is not allowed: ${reason}`);
    if (name === "label" && value?.startsWith(labelPrefix))
      throw new ValidationError(`${labelPrefix}* labels are reserved for the agent`);
  }
}
