import pLimit from "p-limit";
import * as z from "zod";
import type { Replies, RequestOf } from "../../core/api/schemas.ts";
import { requireDevice } from "../../core/change/prepare-change.ts";
import { ValidationError } from "../../core/util/errors.ts";
import { decode } from "../../core/util/json.ts";
import { sendTarget } from "../messaging/send.ts";
import { newDelivery } from "../reconcile/deliver.ts";
import type { Services } from "../services.ts";
import { readShardPage } from "../store/devices.ts";
import { Fleet } from "../store/fleet.ts";
import { keys, shards } from "../store/keys.ts";

const Position = z.tuple([z.int().min(0), z.string()]);

/**
 * Sends one page of devices their stored targets again. Each answers with a report, which repairs its status. `sweep`
 * follows up on those that do not answer. No container restarts, unless a device runs something other than its target.
 */
export async function resync(services: Services, { devices, page }: RequestOf<"resync">): Promise<Replies["resync"]> {
  const position = page === undefined ? ([0, ""] as const) : decode(Position, page);
  if (!position) throw new ValidationError("page: must be the `next` of an earlier reply");
  if (devices && page === undefined) {
    for (const { device } of await (await Fleet.read(services.store)).devices(devices)) requireDevice(device);
  }
  const [shard, after] = position;
  const { records, next } = await readShardPage(
    services.store,
    shard,
    { names: devices ?? [], only: !!devices },
    after,
  );
  const enrolled = records.filter(({ device }) => device.enrollment);
  await pLimit(16).map(enrolled, async ({ device, target }) => {
    // A delivery that is already open may be for a later revision, and stays as it is.
    await services.store.table.putIfMatch(
      keys.open(device.name),
      newDelivery(services, target),
      undefined,
      target.revision,
    );
    await sendTarget(services, device, target);
  });
  const following = next === undefined ? shard + 1 < shards.length && [shard + 1, ""] : [shard, next];
  return { items: enrolled.map(({ device }) => device.name), next: following ? JSON.stringify(following) : undefined };
}
