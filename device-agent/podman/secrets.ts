import { readFile, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import writeFileAtomic from "write-file-atomic";
import type { SecretUse } from "../../core/documents/workload/secrets.ts";
import type { ContainerInputs } from "../../core/protocol/workload-spec.ts";
import { digestValue } from "../../core/util/digest.ts";
import { podman, toPodmanError, tryPodman } from "./cli.ts";

/** This file lists the podman secrets of one workspace, so that they can be removed with it. */
const listName = "secrets";

/** Returns the value of a secret version, if the device has it. */
export type SecretValues = (version: string) => Buffer | undefined;

function pickSecretUses(values: Readonly<Record<string, string | SecretUse>> = {}): [string, SecretUse][] {
  return Object.entries(values).flatMap(([target, value]) => (typeof value === "string" ? [] : [[target, value]]));
}

/** Stores the values as podman secrets, and returns the options that pass them to a container. */
export async function provideSecrets(folder: string, inputs: ContainerInputs, read: SecretValues): Promise<string[]> {
  const uses = Object.entries({ env: inputs.env, mount: inputs.files }).flatMap(([type, values]) =>
    pickSecretUses(values).map(([target, use]) => ({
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
    // The value goes through a file, because podman 4.3 requires stdin to be a pipe and Node provides a socket.
    const file = join(folder, "incoming-secret");
    await writeFile(file, value, { mode: 0o600 });
    await podman(["secret", "create", name, file]).finally(() => rm(file, { force: true }));
  }
  return uses.map(({ name, type, target }) => `--secret=${name},type=${type},target=${target}`);
}

export async function removeSecrets(folder: string): Promise<void> {
  const listed = await readFile(join(folder, listName), "utf8").catch(() => "");
  for (const name of new Set(listed.split("\n").filter(Boolean))) {
    const result = await tryPodman(["secret", "rm", name]);
    if (result.exitCode !== 0 && !result.stderr.includes("no such secret")) throw toPodmanError(result);
  }
}
