import { readFile, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import writeFileAtomic from "write-file-atomic";
import type { SecretUse } from "../../core/documents/workload/secrets.ts";
import type { ContainerInputs } from "../../core/protocol/workload-spec.ts";
import { digestValue } from "../../core/util/digest.ts";
import { podman, toPodmanError, tryPodman } from "./cli.ts";

/** Lists the podman secrets of one workspace, so that they go with it. */
const listName = "secrets";

/** Gives a version's value, if the device has it. */
export type SecretValues = (version: string) => Buffer | undefined;

function usesIn(values: Readonly<Record<string, string | SecretUse>> = {}): [string, SecretUse][] {
  return Object.entries(values).flatMap(([target, value]) => (typeof value === "string" ? [] : [[target, value]]));
}

/** Hands the values to podman's own store, and gives the options that bring them to a container. */
export async function provideSecrets(folder: string, inputs: ContainerInputs, read: SecretValues): Promise<string[]> {
  const uses = Object.entries({ env: inputs.env, mount: inputs.files }).flatMap(([type, values]) =>
    usesIn(values).map(([target, use]) => ({
      ...use,
      type,
      target,
      name: `drover-${digestValue([folder, use.version])}`,
    })),
  );
  if (uses.length === 0) return [];
  await writeFileAtomic(join(folder, listName), uses.map(({ name }) => name).join("\n"));
  for (const { name, secret, version } of uses) {
    if ((await tryPodman(["secret", "inspect", name])).exitCode === 0) continue;
    const value = read(version);
    if (!value) throw new Error(`the secret ${secret} has been deleted`);
    // Through a file: podman 4.3 wants a pipe on standard input, and Node gives it a socket.
    const file = join(folder, "incoming-secret");
    await writeFile(file, value, { mode: 0o600 });
    await podman(["secret", "create", name, file]).finally(() => rm(file, { force: true }));
  }
  return uses.map(({ name, type, target }) => `--secret=${name},type=${type},target=${target}`);
}

export async function removeSecrets(folder: string): Promise<void> {
  const listed = await readFile(join(folder, listName), "utf8").catch(() => "");
  for (const name of new Set(listed.split("\n").filter(Boolean))) {
    const outcome = await tryPodman(["secret", "rm", name]);
    if (outcome.exitCode !== 0 && !outcome.stderr.includes("no such secret")) throw toPodmanError(outcome);
  }
}
