import { randomUUID } from "node:crypto";
import type { OperationRequest } from "../../core/api/schemas.ts";
import { allProperties, requireDevice } from "../../core/catalog/device.ts";
import { type Operation, operationTitles } from "../../core/catalog/operation.ts";
import { prepareEdits } from "../../core/change/pending-change.ts";
import { prepareOperationCancel, prepareOperationStart } from "../../core/change/prepare-operation.ts";
import { compileConstraint } from "../../core/constraint/compile.ts";
import type { RolloutPolicy } from "../../core/documents/deployment/rollout-policy.ts";
import type { OperationKind } from "../../core/protocol/operations.ts";
import type { OperationStatus } from "../../core/rollout/operation-stage.ts";
import { type OperationView, operationView } from "../../core/rollout/operation-view.ts";
import { noUptime } from "../../core/rollout/uptime.ts";
import type { DeviceRecord } from "../../core/status/device-record.ts";
import { NotFoundError, ValidationError } from "../../core/util/errors.ts";
import { summarizeNames } from "../../core/util/text.ts";
import { commit } from "../changes/commit.ts";
import { addSigningKey } from "../keys/signing-keys.ts";
import { Board } from "../rollouts/board.ts";
import { readUptime } from "../rollouts/heartbeat.ts";
import { readView } from "../rollouts/step.ts";
import type { Services } from "../services.ts";
import { selectReach } from "../store/devices.ts";
import { Fleet } from "../store/fleet.ts";
import { keys } from "../store/keys.ts";
import { prepareRelease, storeRelease } from "./agent-releases.ts";
import { withFilledWaves } from "./filled-waves.ts";
import { operationStepper } from "./stepper.ts";

const maxPreviewPages = 3;
const waves = [1, "10%", "100%"];

const defaultPolicies: Record<OperationKind, RolloutPolicy> = {
  agent: { waves, soak: "2m" },
  // IoT Core issues only a few certificates a second, so a large wave takes hours.
  certificate: { waves, soak: "0s", deadline: "24h" },
  signingKey: { waves, soak: "0s", deadline: "24h" },
  reboot: { waves, soak: "3s", lostAfter: "10m" },
};

function requireOperation({ catalog }: Fleet, change: number): Operation {
  const operation = catalog.operations?.find(({ spec }) => spec.id === change);
  if (operation) return operation;
  throw new NotFoundError(
    `change ${change} started no recent operation; "drover history" shows how earlier ones ended`,
  );
}

export async function describeOperation(services: Services, { change }: { change: number }): Promise<OperationView> {
  const fleet = await Fleet.read(services.store);
  const operation = requireOperation(fleet, change);
  if (operation.state !== "running") return withFilledWaves(operation, operationView(operation, []));
  const stepper = operationStepper(services, operation, await readUptime(services));
  const view = await readView(services, fleet, stepper, ({ wave: _, admitted: __, ...ofDevices }) => ofDevices);
  return withFilledWaves(operation, view);
}

type Preview = { statuses: OperationStatus[]; enrolled: number; overlap?: string; next?: string };

const listRunningReboots = ({ catalog }: Fleet): Operation[] =>
  (catalog.operations ?? []).filter(({ kind, state }) => kind === "reboot" && state === "running");

/** Returns a function that says which running reboot a device has yet to finish. A second one would be another outage. */
function overlapFinder(services: Services, fleet: Fleet): (record: DeviceRecord) => string | undefined {
  const reboots = listRunningReboots(fleet).map((reboot) => ({
    change: reboot.spec.id,
    ...operationStepper(services, reboot, noUptime),
  }));
  return (record) => {
    const { change } =
      reboots.find(({ statusOf }) => statusOf(record).some(({ stage }) => stage !== "healthy" && stage !== "away")) ??
      {};
    return change === undefined
      ? undefined
      : `change ${change} is rebooting ${record.device.name} already; "drover agent cancel ${change}" cancels that`;
  };
}

function checkNoOverlap({ overlap }: Preview): void {
  if (overlap) throw new ValidationError(overlap);
}

/** Reads the selected devices for a few pages. `next` is set if there are more, which the rollouts function then finds. */
async function preview(services: Services, fleet: Fleet, operation: Operation, page?: string): Promise<Preview> {
  const { reach, statusOf } = operationStepper(services, operation, noUptime);
  const matches = operation.where === undefined ? () => true : compileConstraint(operation.where);
  const findOverlap = operation.kind === "reboot" ? overlapFinder(services, fleet) : undefined;
  const found: Preview = { statuses: [], enrolled: 0, next: page };
  for (let pages = 0; pages < maxPreviewPages && (pages === 0 || found.next !== undefined); pages++) {
    const { items, next } = await fleet.page(selectReach(reach), found.next, (record) => {
      if (record.device.enrollment && matches(allProperties(record.device))) found.enrolled++;
      const statuses = statusOf(record);
      if (statuses.length > 0) found.overlap ??= findOverlap?.(record);
      return statuses;
    });
    found.statuses.push(...items);
    found.next = next;
  }
  const other = findOverlap && found.next !== undefined ? listRunningReboots(fleet)[0]?.spec.id : undefined;
  if (other !== undefined)
    found.overlap ??= `change ${other} is rebooting devices, and this selection is too large to check that it has none of them; wait for that reboot, or select fewer devices`;
  return found;
}

/** Refuses a selection that is probably a mistake. One whose devices are all up to date is none. */
async function checkSelection(
  fleet: Fleet,
  { devices, kind }: Operation,
  view: OperationView,
  { enrolled, next }: Preview,
): Promise<void> {
  for (const { device } of await fleet.devices(devices ?? []))
    if (!requireDevice(device).enrollment) throw new ValidationError(`${device.name} is not enrolled`);
  if (kind === "reboot" && view.devices.away && !view.devices.waiting && next === undefined)
    throw new ValidationError(`${summarizeNames(view.offline.names)} cannot reboot while offline`, {
      code: "DeviceOffline",
    });
  if (Object.keys(view.devices).length > 0 || kind === "signingKey" || next !== undefined) return;
  if (view.tooOld.count > 0) {
    const message = `the agent on ${summarizeNames(view.tooOld.names)} is too old for a remote ${operationTitles[kind]}; install a newer one on the device`;
    throw new ValidationError(message, { code: "AgentTooOld" });
  }
  if (enrolled === 0) throw new ValidationError("no enrolled device matches", { code: "EmptyMatch" });
}

/** Returns the operation as it stands at its start. A dry run, and one with nothing to do, has the `change` 0. */
export async function startOperation(
  services: Services,
  request: OperationRequest,
  by: string,
): Promise<OperationView> {
  const { kind, devices, where, id, after, message } = request;
  if (devices && where !== undefined) throw new ValidationError("give either devices or where, and not both");
  if (kind !== "agent" && request.script !== undefined) throw new ValidationError("script: is only for the kind agent");
  if (kind === "signingKey" && (devices || where !== undefined))
    throw new ValidationError("the signing key is rotated on all devices");
  const release = kind === "agent" ? await prepareRelease(services, request.script) : undefined;
  if (kind !== "reboot" && request.drain) throw new ValidationError("drain: is only for the kind reboot");
  // A drain waits for jobs, however long they run.
  const policy = { ...defaultPolicies[kind], ...(request.drain && { deadline: "24h" }), ...request.policy };
  const fleet = await Fleet.read(services.store);
  // No device has this ID yet, and none has a higher one.
  const spec = { id: Number.MAX_SAFE_INTEGER, at: services.now(), release: release?.digest, drain: request.drain };
  const operation: Operation = { kind, spec, devices, where, policy, state: "running", wave: 0, reached: 0 };
  const found = await preview(services, fleet, operation, request.dryRun ? request.page : undefined);
  const ofPage = { ...operationView(operation, found.statuses), change: 0 };
  const isWhole = request.page === undefined && found.next === undefined;
  const view = isWhole ? withFilledWaves(operation, ofPage) : ofPage;
  if (request.page === undefined) await checkSelection(fleet, operation, view, found);
  if (request.dryRun) {
    checkNoOverlap(found);
    return { ...view, next: found.next };
  }
  const hasWork = Object.keys(view.devices).length > 0 || found.next !== undefined || kind === "signingKey";
  if (!hasWork) return { ...view, state: "completed" };

  if (release) await storeRelease(services, release, fleet.head.change.number + 1);
  const key = kind === "signingKey" ? (await addSigningKey(services, id)).at(-1)?.id : undefined;
  const { change } = await commit(services, {
    id,
    after: after ?? 0,
    by,
    note: { message },
    devices: [],
    async prepare(snapshot, latest) {
      // A repeated request overlaps with itself, and does not get this far.
      const isOutdated = kind === "reboot" && latest.head.change.number !== fleet.head.change.number;
      checkNoOverlap(isOutdated ? await preview(services, latest, operation) : found);
      return prepareOperationStart(snapshot, { ...operation, spec: { ...spec, id: snapshot.head + 1, key } });
    },
  });
  return { ...view, change: change.number };
}

export async function cancelOperation(
  services: Services,
  { change }: { change: number },
  by: string,
): Promise<OperationView> {
  await commit(services, {
    id: randomUUID(),
    by,
    devices: [],
    async prepare(snapshot, fleet) {
      const operation = requireOperation(fleet, change);
      if (operation.state !== "running") return prepareEdits(snapshot, []);
      const stepper = operationStepper(services, operation, await readUptime(services));
      const board = await Board.open(services, fleet, stepper, await services.store.table.get(keys.board(stepper.id)));
      await board.update(() => false);
      return prepareOperationCancel(snapshot, operation, board.statuses());
    },
  });
  return describeOperation(services, { change });
}
