import { existsSync } from "node:fs";
import { mkdir } from "node:fs/promises";
import { mapValues } from "../../core/util/records.ts";
import type { Stored } from "../state/stored.ts";
import type { Container } from "../workloads/container.ts";
import type { WorkloadSpec } from "../workloads/desired.ts";
import type { Operation } from "../workloads/planner/types.ts";
import { type CallOptions, podman, startDeadline, toPodmanError, tryPodman } from "./cli.ts";
import { createArguments, type Provisions, textsIn } from "./create-arguments.ts";
import type { Ledger } from "./gc/ledger.ts";
import { playKube } from "./kube.ts";
import { ensureNetworks } from "./networks.ts";
import { provideSecrets, type SecretValues } from "./secrets.ts";
import type { Workspaces } from "./workspace.ts";

const stopDeadline = (seconds: number): CallOptions => ({
  deadlineMs: Math.min(seconds * 1000 + 120_000, 2 ** 31 - 1),
});

/** `podman pod stop` for a kube workload, and `podman stop` for a container. */
function verbOn({ id, pods }: Container, verb: string, ...flags: string[]): string[] {
  return pods.length > 0 ? ["pod", verb, ...flags, ...pods] : [verb, ...flags, id];
}

/**
 * Takes a container out of podman's restart loop, and leaves it set up but not started. `stop` does nothing between
 * two runs and `init` fails during one, so they take turns until one of them meets the right moment.
 */
async function initOnly(id: string): Promise<void> {
  for (let turn = 1; ; turn++) {
    const outcome = await tryPodman(["init", id], startDeadline);
    if (outcome.exitCode === 0) return;
    if (turn === 5) throw toPodmanError(outcome);
    await tryPodman(["stop", "--time=0", id]);
  }
}

/** Carries out the planner's operations, each until podman is done. */
export class Operations {
  constructor(
    private readonly device: string,
    private readonly workspaces: Workspaces,
    private readonly ledger: Stored<Ledger>,
    private readonly secrets: SecretValues,
  ) {}

  async perform(workload: string, operation: Operation): Promise<string | undefined> {
    switch (operation.type) {
      case "run":
      case "create":
        return this.#create(workload, operation.spec, operation.type === "run");
      case "start":
        if (operation.spec) await this.#prepare(workload, operation.spec);
        await podman(verbOn(operation.container, "start"), startDeadline);
        break;
      case "initOnly":
        await Promise.all(operation.container.members.map(initOnly));
        break;
      case "cleanup":
        await podman(["container", "cleanup", ...operation.container.members]);
        break;
      case "rename":
        await podman(["rename", operation.container.id, operation.name]);
        if (operation.container.name.length > operation.name.length) await this.workspaces.unlock(operation.container);
        break;
      case "stop":
      case "remove": {
        const { container, timeout } = operation;
        const verb = operation.type === "stop" ? ["stop"] : ["rm", "--force"];
        const args = verbOn(container, verb[0] ?? "", ...verb.slice(1), "--ignore", `--time=${timeout}`);
        await podman(args, stopDeadline(timeout));
      }
    }
    return undefined;
  }

  async #prepare(workload: string, { hash, inputs }: WorkloadSpec): Promise<Provisions> {
    await ensureNetworks(this.device, inputs, this.ledger);
    if ("kube" in inputs) return { volumes: [], secrets: [] };
    for (const [source = "", target] of inputs.createHostPaths
      ? (inputs.volumes ?? []).map((one) => one.split(":"))
      : []) {
      // A folder in the place of a device that is not plugged in would keep it from ever appearing.
      if (target && /^\/(?!dev\/|.*\.sock$)/.test(source) && !existsSync(source))
        await mkdir(source, { recursive: true });
    }
    const volumes = await this.workspaces.prepare(workload, hash, {
      ...mapValues(textsIn(inputs.files), (text) => Buffer.from(text)),
      ...mapValues(inputs.binaryFiles ?? {}, (text) => Buffer.from(text, "base64")),
    });
    return { volumes, secrets: await provideSecrets(this.workspaces.folderFor(workload, hash), inputs, this.secrets) };
  }

  async #create(workload: string, spec: WorkloadSpec, start: boolean): Promise<string | undefined> {
    const { hash, inputs, claims } = spec;
    const provisions = await this.#prepare(workload, spec);
    if ("kube" in inputs) {
      await playKube(this.device, workload, hash, inputs, this.workspaces.folderFor(workload, hash));
      return undefined;
    }
    const args = createArguments(this.device, workload, spec, inputs, provisions);
    const outcome = await tryPodman([...(start ? ["run", "--detach"] : ["create"]), ...args], startDeadline);
    if (outcome.exitCode === 0) return /^[0-9a-f]{64}$/m.exec(outcome.stdout)?.[0];

    // A full disk or a power cut can leave the name on a container that only the storage knows, and no listing shows.
    const holder = /already in use by "?([0-9a-f]{64})/.exec(outcome.stderr)?.[1];
    if (holder && claims.name === `drover.${this.device}.${workload}`) {
      const isKnown = (await tryPodman(["container", "exists", holder])).exitCode !== 1;
      if (!isKnown) await tryPodman(["rm", "--force", holder]);
    }
    throw toPodmanError(outcome);
  }
}
