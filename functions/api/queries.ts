import type { Page, Replies, RequestOf } from "../../core/api/schemas.ts";
import { allProperties } from "../../core/catalog/device.ts";
import { requireDevice } from "../../core/change/prepare-change.ts";
import { compileConstraint } from "../../core/constraint/compile.ts";
import type { Deployment } from "../../core/documents/kinds.ts";
import { compareText } from "../../core/util/records.ts";
import { deviceSummary } from "../../core/views/device-summary.ts";
import { type DeviceRecord, deviceDetail, deviceView, workloadViews } from "../../core/views/device-view.ts";
import type { Services } from "../services.ts";
import { readHead } from "../store/changes.ts";
import { Fleet, replyBytes } from "../store/fleet.ts";

async function select<T>(
  { store }: Services,
  { devices, where, page }: RequestOf<"query/devices">,
  view: (record: DeviceRecord) => T[],
): Promise<Page<T>> {
  const matches = where === undefined ? undefined : compileConstraint(where);
  const fleet = await Fleet.read(store);
  return fleet.page({ names: devices ?? [], only: devices !== undefined }, page, (record) =>
    record.device.phase !== "deleted" && (matches?.(allProperties(record.device)) ?? true) ? view(record) : [],
  );
}

export function listDevices(
  services: Services,
  request: RequestOf<"query/devices">,
): Promise<Replies["query/devices"]> {
  return select(services, request, (record) => [deviceView(record, services.now())]);
}

export function listWorkloads(
  services: Services,
  request: RequestOf<"query/workloads">,
): Promise<Replies["query/workloads"]> {
  return select(services, request, (record) =>
    workloadViews(record).filter(({ deployment }) => deployment === (request.deployment ?? deployment)),
  );
}

export async function summarizeFleet(
  services: Services,
  request: RequestOf<"query/fleet">,
): Promise<Replies["query/fleet"]> {
  const head = (await readHead(services.store)).change.number;
  return { ...(await select(services, request, (record) => [deviceSummary(record, services.now())])), head };
}

export async function describeDevice(
  { store, now }: Services,
  { name }: RequestOf<"query/device">,
): Promise<Replies["query/device"]> {
  const record = await (await Fleet.read(store)).device(name);
  requireDevice(record.device);
  return deviceDetail(record, now());
}

export async function listDeployments(
  { store }: Services,
  { names, page = "" }: RequestOf<"query/deployments">,
): Promise<Replies["query/deployments"]> {
  const items: Deployment[] = [];
  let bytes = 0;
  for (const { deployment } of (await store.catalogs.at((await readHead(store)).change.index)).revisions) {
    if (deployment.name <= page || (names && !names.includes(deployment.name))) continue;
    bytes += Buffer.byteLength(JSON.stringify(deployment));
    if (bytes > replyBytes) return { items, next: items.at(-1)?.name };
    items.push(deployment);
  }
  return { items };
}

export async function listSecrets({ store }: Services): Promise<Replies["query/secrets"]> {
  const { secrets } = await store.catalogs.at((await readHead(store)).change.index);
  const items = Object.entries(secrets).map(([name, { version, at, by, registry = null }]) => {
    return { name, version, updated: new Date(at).toISOString(), by, registry };
  });
  return { items: items.sort((a, b) => compareText(a.name, b.name)) };
}

export async function listRules({ store }: Services): Promise<Replies["query/rules"]> {
  const { rules } = await store.catalogs.at((await readHead(store)).change.index);
  return { items: Object.values(rules).sort((a, b) => compareText(a.name, b.name)) };
}
