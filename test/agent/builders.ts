import type { WireWorkload } from "../../core/protocol/spec.ts";
import {
  isTracked,
  type TrackedCheckpoint,
  WorkloadCheckpoint,
} from "../../device-agent/workloads/checkpoint/checkpoint.ts";
import { type ObservationContext, observe } from "../../device-agent/workloads/checkpoint/observe.ts";
import type { Container } from "../../device-agent/workloads/container.ts";
import { asSupported, type Desired, parseDesired } from "../../device-agent/workloads/desired.ts";
import type { PlanInput, WorkloadSnapshot } from "../../device-agent/workloads/planner/types.ts";

export const now = 1_000_000;

export const container = (fields: Partial<Container> = {}): Container => ({
  id: "c1",
  members: ["c1"],
  pods: [],
  name: "drover.gw.a",
  ports: [],
  workload: "a",
  hash: "h1",
  image: "app",
  state: "running",
  policy: { name: "unless-stopped" },
  createdAt: now - 100,
  startedAt: now - 100,
  finishedAt: 0,
  exitCode: 0,
  outOfMemory: false,
  restartCount: 0,
  stoppedByUser: false,
  stopRecorded: false,
  ranThisBoot: false,
  locked: false,
  imageIds: ["i1"],
  digest: undefined,
  ...fields,
});

/** Tests are not type-checked, so this also parses the result. A misspelled phase then fails the test. */
export function checkpoint(fields: Partial<TrackedCheckpoint> = {}): WorkloadCheckpoint {
  const history = { since: now - 100, startedAt: now - 100, restartCount: 0, crashes: 0, restarts: 0 };
  return WorkloadCheckpoint.parse({
    phase: "running",
    container: "c1",
    hash: "h1",
    boot: "boot",
    ...history,
    ...fields,
  });
}

export function desired({ inputs, ...fields }: Partial<WireWorkload> & { inputs?: object } = {}): Desired {
  const defaults = { name: "a", hash: "h1", needs: [], settings: {} };
  return parseDesired("gw", { ...defaults, ...fields, inputs: { image: "app", ...inputs } });
}

/** Returns a running workload that is up to date, unless `fields` say otherwise. */
export function peer(name: string, fields: Partial<WorkloadSnapshot> = {}): WorkloadSnapshot {
  const wanted = "desired" in fields ? fields.desired : desired({ name });
  return {
    name,
    desired: wanted,
    settings: asSupported(wanted)?.settings ?? {},
    status: { hash: "h1", state: "running" },
    reserved: { name: `drover.gw.${name}`, ports: [], hash: "h1" },
    alive: true,
    locked: false,
    awaitsImage: false,
    staysStopped: false,
    ...fields,
  };
}

/** Derives the ages from the timestamps, as on a device whose clock never jumps. */
function agesAt(time: number, seen: Container | undefined, known: WorkloadCheckpoint | undefined): PlanInput["ages"] {
  const { createdAt = 0, startedAt = 0, finishedAt = 0 } = seen ?? {};
  const since = isTracked(known) ? known.since : 0;
  return { containerMs: time - createdAt, runMs: time - startedAt, exitMs: time - finishedAt, phaseMs: time - since };
}

export function afterInspection(
  before: WorkloadCheckpoint | undefined,
  seen: Container | undefined,
  context: Partial<ObservationContext> = {},
): WorkloadCheckpoint | undefined {
  const { runMs, phaseMs } = agesAt(context.now ?? now, seen, before);
  return observe(before, seen, { now, boot: "boot", runAgeMs: runMs, phaseAgeMs: phaseMs, ...context });
}

export function planInput(fields: Partial<PlanInput> = {}): PlanInput {
  const wanted = "desired" in fields ? fields.desired : desired();
  const input = {
    name: "a",
    desired: wanted,
    settings: asSupported(wanted)?.settings ?? {},
    container: container(),
    checkpoint: checkpoint(),
    health: undefined,
    strays: [],
    peers: [],
    drain: undefined,
    retries: {},
    imageReady: true,
    mustPull: false,
    isRestoredJob: false,
    now,
    monotonicNow: now,
    ...fields,
  };
  return { ages: agesAt(input.now, input.container, input.checkpoint), ...input };
}
