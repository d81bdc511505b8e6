/** Builds the workloads that a device runs after it has reverted an update. */

import type { SecretUse } from "../../core/documents/workload/secrets.ts";
import { OperatorOverride } from "../../core/protocol/overrides.ts";
import type { WireWorkload } from "../../core/protocol/spec.ts";
import type { ContainerInputs } from "../../core/protocol/workload-spec.ts";
import { digestValue } from "../../core/util/digest.ts";
import { mapValues } from "../../core/util/records.ts";
import { listWireSecrets, type Revision, type UpdateRecord } from "./update-record.ts";

/**
 * The new hash is the one that the control plane computes for the previous revision with the current secrets, so its
 * rollback does not replace the container a second time.
 */
function withCurrentSecrets(workload: WireWorkload, versions: ReadonlyMap<string, string>): WireWorkload {
  const isRotated = ({ secret, version }: SecretUse): boolean => (versions.get(secret) ?? version) !== version;
  if (!listWireSecrets(workload).some(isRotated)) return workload;
  const stored = workload.inputs as ContainerInputs;
  const rotate = (values: ContainerInputs["env"]): ContainerInputs["env"] =>
    values &&
    mapValues(values, (value) =>
      typeof value === "string" ? value : { ...value, version: versions.get(value.secret) ?? value.version },
    );
  const inputs = { ...stored, env: rotate(stored.env), files: rotate(stored.files) };
  return { ...workload, inputs, hash: digestValue(inputs) };
}

/** Stops and restarts are those of the current spec. The update lock is overridden, because a bad release may hold it. */
function restore(previous: WireWorkload, current: WireWorkload | undefined): WireWorkload {
  const override = OperatorOverride.safeParse((current ?? previous).order).data;
  return { ...previous, order: { ...override, forced: true }, rollback: true };
}

export function withRevert(current: Revision, record: UpdateRecord): Revision {
  const isUpdated = ({ name }: WireWorkload): boolean => record.workloads.includes(name);
  const [updated, others] = [current.workloads.filter(isUpdated), current.workloads.filter((one) => !isUpdated(one))];
  // Another deployment may be at another stage of the same rotation, so the deployment's own versions come last and win.
  const versions = new Map([...others, ...updated].flatMap(listWireSecrets).map((use) => [use.secret, use.version]));
  const restored = record.previous.map((previous) =>
    restore(
      withCurrentSecrets(previous, versions),
      updated.find(({ name }) => name === previous.name),
    ),
  );
  return { workloads: [...others, ...restored], secrets: { ...record.secrets, ...current.secrets } };
}
