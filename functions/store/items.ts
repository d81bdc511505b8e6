/** Every kind of item in the table. `keys.ts` says where each is stored. */

import * as z from "zod";
import { Change } from "../../core/catalog/change.ts";
import { Device, StoredEnv } from "../../core/catalog/device.ts";
import { Operation } from "../../core/catalog/operation.ts";
import { Pin } from "../../core/catalog/pins.ts";
import { Rollout } from "../../core/catalog/rollout-state.ts";
import { Properties } from "../../core/constraint/values.ts";
import type { Deployment } from "../../core/documents/deployment/deployment.ts";
import { type CatalogDocument, perCollection } from "../../core/documents/kinds.ts";
import { SecretEntry, SecretUse } from "../../core/documents/workload/secrets.ts";
import { TokenEvent } from "../../core/explain/token-event.ts";
import { SigningKey } from "../../core/protocol/device-requests.ts";
import { listProblems, withExitReason } from "../../core/protocol/legacy-status.ts";
import { LogChunk } from "../../core/protocol/logs.ts";
import { OperatorOverride } from "../../core/protocol/overrides.ts";
import { ReasonCode } from "../../core/protocol/reasons.ts";
import { DrainSpec, UpdateSpec } from "../../core/protocol/spec.ts";
import type { WorkloadReport } from "../../core/protocol/status.ts";
import { WorkloadSettings } from "../../core/protocol/workload-spec.ts";
import { GoodRevisions } from "../../core/rollout/good-revisions.ts";
import type { OperationStatus } from "../../core/rollout/operation-stage.ts";
import { noUptime, Uptime } from "../../core/rollout/uptime.ts";
import { listInTransition, StoredStatus } from "../../core/status/device-status.ts";
import { Block, Operations, QueuedRestart, StoredWindows } from "../../core/target/target.ts";
import { WorkloadChangeRecord } from "../../core/target/target-state.ts";
import { isRecord } from "../../core/util/records.ts";
import type { ItemKind } from "./item-kind.ts";
import { packed } from "./packed.ts";
import { each, fields, type Translation, translated, unchanged, values } from "./stored-names.ts";

const StoredDevice = Device.extend({ change: z.int(), factsVersion: z.int().optional() });

/** A placement is stored as the inputs from which it is resolved again, which are far smaller than the result. */
const StoredPlacement = z.object({
  name: z.string(),
  revisionDigest: z.string(),
  hash: z.string(),
  values: z.record(z.string(), z.string()).optional(),
  env: StoredEnv.optional(),
  override: OperatorOverride.optional(),
  rollback: z.boolean().optional(),
  queued: QueuedRestart.optional(),
  drainOverride: WorkloadSettings.pick({ drain: true, stopOrder: true }).optional(),
});

const StoredTarget = z.object({
  change: z.int(),
  factsVersion: z.int().optional(),
  revision: z.int(),
  revisedAt: z.number().optional(),
  digest: z.string(),
  placements: z.array(StoredPlacement),
  blocks: z.array(Block.extend({ change: z.int().optional() })).readonly(),
  workloadChanges: z.array(WorkloadChangeRecord).readonly(),
  logins: z.record(z.string(), SecretUse).optional(),
  drain: DrainSpec.optional(),
  updates: z.array(UpdateSpec).optional(),
  windows: z.array(StoredWindows).optional(),
  wipe: z.boolean().optional(),
  operations: Operations.optional(),
  properties: Properties.optional(),
});
export type StoredTarget = z.infer<typeof StoredTarget>;

/** Release 0.1.0 stored reports without reason codes. */
const LegacyReport = z.looseObject({
  at: z.number(),
  workloads: z.array(z.custom<WorkloadReport>(isRecord)),
  problems: z.array(z.string()).optional(),
});

const statusWithReasonCodes: Translation = {
  ...unchanged,
  toCode(report) {
    const legacy = isRecord(report) && !report.conditions ? LegacyReport.safeParse(report).data : undefined;
    if (!legacy) return report;
    const conditions = listProblems({ problems: legacy.problems }).map((problem) => ({ ...problem, since: legacy.at }));
    return { ...legacy, conditions, workloads: legacy.workloads.map(withExitReason) };
  },
};

/** `after` is the last change that the device is known to include. Later ones are replayed until that succeeds. */
const DeviceFailureItem = z.object({
  reason: ReasonCode.catch("Unknown"),
  message: z.string(),
  since: z.number(),
  after: z.int(),
});
export type DeviceFailureItem = z.infer<typeof DeviceFailureItem>;

/** `change` is the last change that a shard has finished. `partial` says how far it is with the batch that ends at `upTo`. */
const Cursor = z.object({
  change: z.int(),
  partial: z.object({ upTo: z.int(), after: z.string() }).optional(),
  /** When the shard last finished a batch that wrote to a device. */
  at: z.number().optional(),
  /** The shard's index rows are complete or, in a table from release 0.1.0, complete up to this device. */
  indexed: z.union([z.literal(true), z.string()]).optional(),
});
export type Cursor = z.infer<typeof Cursor>;

/** Something that `sweep` does for a device when it is due, and repeats with backoff. */
const DueTask = z.object({ resends: z.int(), dueAt: z.number() });
export type DueTask = z.infer<typeof DueTask>;

/** An outbox entry: a revision of the spec that the device has not acknowledged yet. */
const PendingDelivery = DueTask.extend({ revision: z.int() });
export type PendingDelivery = z.infer<typeof PendingDelivery>;

/** Asks `reconcile` to compute a device's target again, although no change concerns it. */
const RecomputeRequest = z.object({
  /** The device has reported these new facts. */
  facts: Properties.optional(),
  /** Increases with each set of new facts, so that a worker that has fallen behind cannot bring back an earlier one. */
  factsVersion: z.int().optional(),
  /** The device has diverged at this revision, so the next one must be higher. */
  divergedRevision: z.int().optional(),
  /** The device is being deleted, and has reported that its last container is gone. */
  emptied: z.boolean().optional(),
});
export type RecomputeRequest = z.infer<typeof RecomputeRequest>;

/** A certificate that no longer belongs to a device. */
const Revocation = z.object({ certificateId: z.string(), thing: z.string() });
export type Revocation = z.infer<typeof Revocation>;

/** Documents were validated when they were applied. A later release with stricter rules must still read them. */
function storedDocument<T>(shape: z.ZodRawShape): z.ZodType<T> {
  const outline = z.looseObject({ name: z.string(), ...shape });
  return z.custom<T>((value) => outline.safeParse(value).success);
}

/** A catalog, with each deployment as its name and the digest of its revision. */
const CatalogIndex = z.object({
  deployments: z.array(z.tuple([z.string(), z.string()])),
  secrets: z.record(z.string(), SecretEntry),
  ...perCollection(() => z.record(z.string(), storedDocument<CatalogDocument>({})).optional()),
  rollouts: z.record(z.string(), Rollout),
  operations: z.array(Operation).readonly().optional(),
  pins: z.record(z.string(), Pin).optional(),
  rejected: z.record(z.string(), z.array(z.string()).readonly()),
  owners: z.record(z.string(), z.string()),
});
export type CatalogIndex = z.infer<typeof CatalogIndex>;

/** A large catalog, as the digests of its parts. It lacks `deployments`, so that no earlier release takes it for an empty one. */
const SplitCatalog = z.object({ parts: z.array(z.string()), admitted: z.record(z.string(), z.array(z.string())) });

/** An enrollment token, which is stored under the hash of its secret. */
const StoredToken = z.object({
  by: z.string(),
  expiresAt: z.number(),
  uses: z.int(),
  used: z.int(),
  /** The enrollments in progress. Each has reserved one use, so that its retries do not take another. */
  claims: z.array(z.object({ name: z.string(), key: z.string(), at: z.number() })),
  device: z.string().optional(),
  replace: z.boolean(),
  properties: Properties,
});
export type StoredToken = z.infer<typeof StoredToken>;

/** One version of a secret. KMS encrypts at most 4 KB, so it wraps a data key, which encrypts the value. */
const SecretEnvelope = z.object({
  key: z.base64(),
  nonce: z.base64(),
  tag: z.base64(),
  data: z.base64(),
  /** The only change that can commit this version. Release 0.1.0 did not record it. */
  change: z.int().optional(),
});

/** A log stream has a header at sequence number 0, and its unread chunks after that. */
const LogItem = z.union([z.object({ at: z.number(), after: z.int() }), LogChunk.extend({ at: z.number() })]);

const Credential = z.object({ certificateId: z.string(), publicKey: z.string() });

/** The key table's record of a device. */
const DeviceKeys = z.object({
  /** The enrollment that this record is about. */
  enrolledAt: z.number(),
  /** It is absent for a device that has been deleted, or whose agent has never signed anything. */
  current: Credential.optional(),
  /** The credential that a rotation has issued, until the device connects with it. */
  next: Credential.optional(),
  /** The ID of the signing key that the device trusts. */
  pinned: z.string().optional(),
  /** The digests of the keys of the machines that had this name before, until they were deleted or replaced. */
  retired: z.array(z.string()),
});
export type DeviceKeys = z.infer<typeof DeviceKeys>;

/** The control plane's signing keys, with the current one last. `wrapped` is the seed, which only the vault can unwrap. */
const KeyRing = z.array(SigningKey.extend({ wrapped: z.base64(), request: z.string() }));
export type KeyRing = z.infer<typeof KeyRing>;

/** How far a rollout's board is up to date. `functions/rollouts/board.ts` explains it. */
const BoardHead = z.object({
  /** For each shard: the etag of its entries, and the last device of its first scan, or null once that has finished. */
  shards: z.array(z.object({ etag: z.string().optional(), scanned: z.string().nullable() })),
  /** The board includes the activity before this time, and the changes up to this one. */
  since: z.number(),
  change: z.int(),
  /** The last device that was read again in turn. */
  rechecked: z.string(),
  size: z.int(),
  /** What `drover rollout status` shows, for a board that is too large to read for that. */
  view: z.unknown().optional(),
});
export type BoardHead = z.infer<typeof BoardHead>;

/** A device's last known status in a rollout, without its evidence and with only the properties that the policy uses. */
export type BoardEntry = Omit<OperationStatus, "request" | "lastFailure">;

/** A shard's entries reach up to the device `scanned`. They are as of `change`, and were read at `since` or later. */
export type BoardProgress = { scanned: string | null; change: number; since: number };

export type StoredBoardShard = { entries: BoardEntry[]; stale: string[]; seen: string[]; progress?: BoardProgress };

/** A shard's first entries. */
export type BoardSeed = Pick<StoredBoardShard, "entries" | "stale"> & BoardProgress;

/** How far the background work on the history has come. */
const Housekeeping = z.object({
  /** The history index has every change up to `change`, and the first `rows` rows of the next one. */
  indexed: z.object({ change: z.int(), rows: z.int() }),
  /** The changes up to this one are no longer part of the history. Those up to `deleted` are gone from the table. */
  expired: z.int(),
  deleted: z.int(),
  collectedAt: z.number(),
  /** A garbage collection in progress, with what the devices that it has read so far refer to. */
  marking: z.object({ upTo: z.int(), shard: z.int(), after: z.string(), used: z.array(z.string()) }).optional(),
});
export type Housekeeping = z.infer<typeof Housekeeping>;

const dueNow = { resends: 0, dueAt: 0 };

const kind = <T>(itemKind: ItemKind<T>): ItemKind<T> => itemKind;

const tracked = <T>(itemKind: ItemKind<T>, activityHint?: ItemKind<T>["activityHint"]): ItemKind<T> => ({
  ...itemKind,
  isTracked: true,
  activityHint,
});

export const itemKinds = {
  change: kind({
    ...translated(Change, fields({ devices: ["devices", each(fields({ enrollment: ["enrolment"] }))] })),
    // Nearly every request reads the head, which then costs one unit however large the last change was.
    maxInlineBytes: 3500,
  }),
  splitCatalog: kind({ schema: SplitCatalog }),
  names: kind({ schema: z.array(z.string()) }),
  /** An index row that says all with its key. */
  row: kind({ schema: z.null(), fallback: null }),
  properties: kind<Properties>({ schema: Properties }),
  board: kind<BoardHead | null>({ schema: BoardHead.nullable(), fallback: null }),
  boardSeed: kind({ ...packed<BoardSeed | null>(), fallback: null }),
  boardShard: kind({ ...packed<StoredBoardShard | null>(), fallback: null }),
  /** The devices of a shard that may match one selector. `upTo` is its highest rank. Null stands for a damaged list. */
  members: kind({ ...packed<{ upTo: number; names: string[] } | null>(), fallback: null }),
  housekeeping: kind<Housekeeping | null>({ schema: Housekeeping, fallback: null }),
  /** When the latest check of every connection began, and how far it has come. */
  connectionAudit: kind({
    schema: z.object({ startedAt: z.number(), shard: z.int().min(0), after: z.string() }),
    fallback: { startedAt: 0, shard: 0, after: "" },
  }),
  /** How far `sweep` has read a backlog of tasks in each shard, or null at its end, and how many it has seen. */
  taskCursor: kind({
    schema: z.object({ after: z.array(z.string().nullable()), counted: z.int() }),
    fallback: { after: [], counted: 0 },
  }),
  settings: kind({ schema: z.object({ retentionMs: z.number().nullable() }), fallback: { retentionMs: null } }),
  goodRevisions: kind({ schema: GoodRevisions.extend({ upTo: z.int() }), fallback: { good: [], upTo: 0 } }),
  catalog: translated(
    CatalogIndex,
    fields({
      rollouts: ["rollouts", each(fields({ rollbackTarget: ["back", fields({ revisionDigest: ["source"] })] }))],
    }),
  ),
  deployment: kind({ schema: storedDocument<Deployment>({ workloads: z.record(z.string(), z.looseObject({})) }) }),
  device: tracked(
    translated(
      StoredDevice,
      fields({ enrollment: ["enrolment"], phase: ["life", values({ deleting: "retiring", deleted: "gone" })] }),
    ),
  ),
  target: tracked(
    translated(
      StoredTarget,
      fields({
        workloadChanges: ["moves"],
        placements: [
          "placements",
          each(fields({ revisionDigest: ["source"], override: ["order"], drainOverride: ["ruling"] })),
        ],
      }),
    ),
  ),
  status: tracked(
    translated(
      StoredStatus,
      fields({
        report: ["report", statusWithReasonCodes],
        machineBinding: ["holder", fields({ lastSeenAt: ["heardAt"], clones: ["twins"] })],
      }),
    ),
    listInTransition,
  ),
  failure: kind<DeviceFailureItem>({
    isTracked: true,
    schema: DeviceFailureItem,
    fallback: { reason: "Unknown", message: "its last update failed", since: 0, after: 0 },
  }),
  // Applying a change twice does nothing, so a shard can safely start again from the first.
  cursor: kind({ schema: Cursor, fallback: { change: 0 } }),
  uptime: kind<Uptime>({ schema: Uptime, fallback: noUptime }),
  pendingDelivery: kind({ schema: PendingDelivery, fallback: { ...dueNow, revision: 0 } }),
  dueTask: kind({ schema: DueTask, fallback: dueNow }),
  recomputeRequest: kind({ ...translated(RecomputeRequest, fields({ divergedRevision: ["above"] })), fallback: {} }),
  revocation: kind({ schema: Revocation, fallback: { certificateId: "", thing: "" } }),
  token: kind({
    schema: StoredToken,
    fallback: { by: "", expiresAt: 0, uses: 0, used: 0, claims: [], replace: false, properties: {} },
  }),
  tokenEvent: kind({ schema: TokenEvent }),
  secret: kind({ schema: SecretEnvelope }),
  deviceKeys: kind({ schema: DeviceKeys }),
  keyRing: kind({ schema: KeyRing }),
  /** The agent's script, compressed with gzip, in base64. */
  agentRelease: kind({ schema: z.string() }),
  log: kind({ schema: LogItem, fallback: { at: 0, after: 0 } }),
};
