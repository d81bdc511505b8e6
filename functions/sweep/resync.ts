import pLimit from "p-limit";
import * as z from "zod";
import type { DeviceSelection, Page } from "../../core/api/schemas.ts";
import { requireDevice } from "../../core/catalog/device.ts";
import { isDamaged } from "../../core/status/device-record.ts";
import { ValidationError } from "../../core/util/errors.ts";
import { decode } from "../../core/util/json.ts";
import { resendSpec } from "../messaging/send.ts";
import { newDelivery } from "../reconcile/deliver.ts";
import type { Services } from "../services.ts";
import { readShardPage, selectDevices } from "../store/devices.ts";
import { Fleet } from "../store/fleet.ts";
import { keys, shards } from "../store/keys.ts";

const PageToken = z.tuple([z.int().min(0), z.string()]);

/**
 * Sends one page of devices their stored specs again. Each answers with a report, which repairs its status, and `sweep`
 * retries those that do not. No container restarts, unless a device runs something other than its target.
 */
export async function resync(
  services: Services,
  { devices, page }: Omit<DeviceSelection, "where">,
): Promise<Page<string>> {
  const { store } = services;
  const position = page === undefined ? ([0, ""] as const) : decode(PageToken, page);
  if (!position) throw new ValidationError("page: must be the `next` of an earlier reply");
  if (devices && page === undefined)
    for (const { device } of await (await Fleet.read(store)).devices(devices)) requireDevice(device);
  const [shard, after] = position;
  const { records, next } = await readShardPage(store, shard, selectDevices(devices), after);
  const reachable = records.filter((record) => record.device.enrollment && !isDamaged(record));
  await pLimit(16).map(reachable, async (record) => {
    const { device, target } = record;
    // An existing pending delivery may be for a later revision, so it is not replaced.
    await store.table.putIfMatch(
      keys.pendingDelivery(device.name),
      newDelivery(services, target),
      undefined,
      target.revision,
    );
    await resendSpec(services, record);
  });
  const following = next === undefined ? shard + 1 < shards.length && [shard + 1, ""] : [shard, next];
  return { items: reachable.map(({ device }) => device.name), next: following ? JSON.stringify(following) : undefined };
}
