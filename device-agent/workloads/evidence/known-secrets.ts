import { listSecretUses } from "../../../core/protocol/workload-spec.ts";
import type { Container } from "../container.ts";
import type { WorkloadSpec } from "../desired.ts";
import type { Engine } from "../engine.ts";
import { MaskedTail } from "./masked-tail.ts";

const maxHashes = 8;

/**
 * Remembers the secrets of one workload's recent inputs. After a rotation the spec has only the new value, while the old
 * container may still print the old one.
 */
export class KnownSecrets {
  /** Maps an input hash to the values of its secrets, by version. The hash that was desired last comes last. */
  readonly #byHash = new Map<string, Map<string, Buffer | undefined>>();

  constructor(private readonly engine: Pick<Engine, "readSecret">) {}

  remember({ hash, inputs }: WorkloadSpec): void {
    const known = this.#byHash.get(hash);
    const read = (version: string): Buffer | undefined => known?.get(version) ?? this.engine.readSecret(version);
    this.#byHash.delete(hash);
    this.#byHash.set(hash, new Map(listSecretUses(inputs).map(({ version }) => [version, read(version)])));
    for (const old of [...this.#byHash.keys()].slice(0, -maxHashes)) this.#byHash.delete(old);
  }

  /** Returns undefined if the container may have a secret that the agent does not know, so its output must not be sent. */
  newTail({ hash }: Container): MaskedTail | undefined {
    const own = this.#byHash.get(hash);
    if (!own || [...own.values()].includes(undefined)) return undefined;
    const versions = new Map([...this.#byHash.values()].flatMap((values) => [...values].filter(([, value]) => value)));
    return new MaskedTail([...versions.values()].filter((value) => value !== undefined));
  }
}
