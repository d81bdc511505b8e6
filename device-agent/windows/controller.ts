/**
 * Holds a deployment's changes back until its windows allow them, without the control plane.
 *
 * 1. Before a spec that changes the deployment is stored, `prepare` records the workloads that it has now. The workloads
 *    controller goes on getting those, so they keep their health checks, their secrets and their place at boot.
 * 2. The new images are pulled, at once or in the download window.
 * 3. Once they are all on the device and the window is open, the deployment is marked as opened on disk. Only then does the
 *    workloads controller get its new workloads. A change that interrupts no container needs no open window.
 * 4. When the first container has changed, the record is deleted, so the switch is finished even if the window closes. If
 *    the window closes before that, as behind an update lock, the deployment is held again.
 */

import { type RawSpec, SpecSections } from "../../core/protocol/spec.ts";
import type { WorkloadReport } from "../../core/protocol/status.ts";
import type { WindowSpec } from "../../core/protocol/windows.ts";
import { findUnusable, formatInstant, type TimeWindow, windowState } from "../../core/util/cron.ts";
import { sameValue } from "../../core/util/digest.ts";
import { own, sortedUnique } from "../../core/util/records.ts";
import type { Host } from "../host/host.ts";
import type { Log } from "../host/log.ts";
import { clockRecheckMs, type TrustedClock } from "../host/trusted-clock.ts";
import type { SectionController, SectionStatus } from "../section-controller.ts";
import type { Journal } from "../state/journal.ts";
import type { Stored } from "../state/stored.ts";
import type { WorkloadsController } from "../workloads/controller.ts";
import { asSupported, parseDesired, type WorkloadSpec } from "../workloads/desired.ts";
import type { Engine, Usage } from "../workloads/engine.ts";
import { waitingStatus } from "../workloads/planner/statuses.ts";
import type { Blocker } from "../workloads/planner/types.ts";
import { isInspected } from "../workloads/run-details.ts";
import { Downloads } from "./downloads.ts";
import {
  findWire,
  type HeldWorkloads,
  listChangedEntries,
  substituteFor,
  type WindowedSpec,
  withHolds,
  withoutHold,
  withoutUnwindowed,
} from "./held-workloads.ts";
import { describeHeld, isInUse } from "./rows.ts";

export type WindowsDeps = {
  device: string;
  held: Stored<HeldWorkloads>;
  journal: Pick<Journal, "value">;
  clock: Pick<TrustedClock, "findProblem">;
  engine: Engine;
  host: Pick<Host, "now" | "monotonicMs">;
  workloads(): Pick<WorkloadsController, "status" | "findContainer">;
  isDraining(): boolean;
  /** Called when `effectiveSpec` has changed. */
  onSwitch(): void;
  onChange(): void;
  log: Log;
};

type Wait = Blocker & { opensAt?: number };
type Spec = WindowedSpec & { desired: Map<string, WorkloadSpec | undefined> };

export class WindowsController implements SectionController {
  readonly section = "windows";
  #spec: Spec | undefined;
  /** The spec that is being stored. The records for it must last until it is applied, although nothing differs yet. */
  #incoming: WindowedSpec | undefined;
  /** The deployments that are marked as opened on disk. */
  #opened = new Set<string>();
  /** What each held change waits for, unless that is its own download. */
  #waits = new Map<string, Wait>();
  readonly #downloads: Downloads;
  #timer: NodeJS.Timeout | undefined;
  #wakeInMs = clockRecheckMs;
  #isClosed = false;

  constructor(private readonly deps: WindowsDeps) {
    const { held } = deps;
    this.#downloads = new Downloads({
      ...deps,
      onPulled: (images) => void held.set({ ...held.value, pulled: sortedUnique([...held.value.pulled, ...images]) }),
      onProgress: deps.onChange,
    });
  }

  /** Rejects if the record cannot be stored. The spec must then not be stored either. */
  async prepare(spec: RawSpec): Promise<void> {
    const { held } = this.deps;
    const { workloads, windows } = SpecSections.pick({ workloads: true, windows: true }).safeParse(spec).data ?? {};
    this.#incoming = undefined;
    if (!workloads || !windows) return;
    this.#incoming = { workloads, windows, secrets: {} };
    await held.set(withHolds(held.value, this.#spec, this.#incoming));
    await held.ensureWritten();
  }

  /** `isRevert` says that the device has changed the workloads by itself, which waits for no window. */
  apply(raw: RawSpec, isRevert = false): void {
    const { held, device } = this.deps;
    const windows = SpecSections.shape.windows.parse(raw.windows) ?? [];
    // The workloads controller reports it if these cannot be parsed, and keeps what is running.
    const workloads = SpecSections.shape.workloads.safeParse(raw.workloads).data;
    if (!workloads) return;
    const windowed = workloads.filter(({ name }) => windows.some((entry) => entry.workloads.includes(name)));
    const desired = new Map(windowed.map((wire) => [wire.name, asSupported(parseDesired(device, wire, raw.logins))]));
    const spec = { workloads, windows, secrets: raw.secrets ?? {}, desired };
    // A switch may have begun since `prepare`, and its workloads are then the ones to keep.
    for (const entry of this.#heldEntries()) if (this.#hasBegun(entry)) this.#release(entry);
    const next = this.#spec && !isRevert ? withHolds(held.value, this.#spec, spec) : held.value;
    const images = [...desired.values()].flatMap((one) => one?.images ?? []);
    void held.set(withoutUnwindowed({ ...next, pulled: next.pulled.filter((one) => images.includes(one)) }, windows));
    const isFirst = !this.#spec;
    this.#spec = spec;
    if (!isRevert) this.#incoming = undefined;
    const opened = this.#heldEntries().filter(({ deployment }) => held.value.opened.includes(deployment));
    const kept = opened.filter((entry) => (isFirst ? this.#wasInterrupted(entry) : this.#opened.has(entry.deployment)));
    this.#opened = new Set(kept.map(({ deployment }) => deployment));
    this.#waits.clear();
    // The workers get their part of the spec in this tick, and their rows mean nothing before that.
    queueMicrotask(this.deps.onChange);
  }

  /** Returns the spec with the recorded workloads of each deployment that is held. */
  effectiveSpec(raw: RawSpec): RawSpec {
    const names = this.#heldNames();
    if (!this.#spec || names.length === 0) return raw;
    const substitutes = names.flatMap((name) => substituteFor(this.deps.held.value, name, findWire(this.#spec, name)));
    return { ...raw, workloads: [...this.#spec.workloads.filter(({ name }) => !names.includes(name)), ...substitutes] };
  }

  isHeld(workload: string): boolean {
    return this.#heldNames().includes(workload);
  }

  findSecret(version: string): string | undefined {
    return own(this.deps.held.value.secrets, version);
  }

  retainedImages(): Usage[] {
    return this.#heldNames().map((name) => ({
      workload: `${name}/next`,
      images: this.#spec?.desired.get(name)?.images ?? [],
      imageIds: [],
      networks: [],
      keepsPrevious: false,
    }));
  }

  /** Rewrites the rows of the held workloads, so that they are about the spec that the device has acknowledged. */
  describe(rows: readonly WorkloadReport[]): WorkloadReport[] {
    const names = this.#heldNames();
    return rows.map((row) => {
      if (!names.includes(row.name)) return row;
      const [keptHash, wanted] = [this.#keptHash(row.name), findWire(this.#spec, row.name)?.hash];
      if (keptHash === wanted && !row.lacks) return row;
      const [hash, wait] = [wanted ?? row.hash, this.#waits.get(row.name)];
      const waiting = wait ? waitingStatus(hash, wait) : ({ hash, state: "pending" } as const);
      const status = this.#downloads.status(row.name, hash) ?? waiting;
      const [isRemoval, kept] = [wanted === undefined, own(this.deps.held.value.workloads, row.name)];
      const keptSpec = kept && (isRemoval || row.state === "stopped") ? asSupported(parseDesired("", kept)) : undefined;
      return describeHeld(row, {
        status,
        opensAt: wait?.opensAt,
        keptHash,
        keptSpec,
        isRemoval,
        isDraining: this.deps.isDraining(),
      });
    });
  }

  /** A window has no status of its own. Each workload's row says whether it waits. */
  status(): SectionStatus {
    return {};
  }

  close(): void {
    this.#isClosed = true;
    this.check();
  }

  /** Advances every held deployment. Call this whenever a workload or the clock may have changed. */
  check(): void {
    clearTimeout(this.#timer);
    const entries = this.#isClosed ? [] : this.#heldEntries();
    const pulls = new Map<string, WorkloadSpec>();
    this.#wakeInMs = clockRecheckMs;
    if (!this.#isClosed) this.#waits = new Map();
    for (const entry of entries) {
      const step = this.#findStep(entry, pulls);
      if (step === "release") this.#release(entry);
      else if (step === "open" && !this.#isAboutToChange(entry)) this.#open(entry);
      else if (step === "hold") this.#hold(entry);
    }
    const wakeInMs = Math.min(this.#wakeInMs, this.#downloads.sync(pulls));
    if (entries.length > 0) this.#timer = setTimeout(this.deps.onChange, Math.ceil(wakeInMs));
  }

  #heldEntries(): WindowSpec[] {
    const { workloads: held } = this.deps.held.value;
    return (
      this.#spec?.windows.filter(({ now, workloads }) => !now && workloads.some((name) => Object.hasOwn(held, name))) ??
      []
    );
  }

  #heldNames(): string[] {
    return this.#heldEntries()
      .filter(({ deployment }) => !this.#opened.has(deployment))
      .flatMap(({ workloads }) => workloads.filter((name) => Object.hasOwn(this.deps.held.value.workloads, name)));
  }

  /** An agent that has lost its state has no record, and goes by the container. */
  #keptHash(name: string): string | undefined {
    return (own(this.deps.held.value.workloads, name) ?? this.deps.workloads().findContainer(name))?.hash;
  }

  #listRows(names: readonly string[]): WorkloadReport[] {
    return this.deps
      .workloads()
      .status()
      .workloads.filter(({ name }) => names.includes(name));
  }

  /** Returns the workloads whose record differs from the spec. */
  #listChanged({ workloads }: WindowSpec): string[] {
    const held = this.deps.held.value.workloads;
    return workloads.filter(
      (name) => Object.hasOwn(held, name) && held[name]?.hash !== findWire(this.#spec, name)?.hash,
    );
  }

  /** A worker saves its intent before it removes a container, so the journal shows whether an earlier agent had begun. */
  #wasInterrupted(entry: WindowSpec): boolean {
    return this.#listChanged(entry).some((name) => {
      const [kept, checkpoint] = [
        own(this.deps.held.value.workloads, name),
        own(this.deps.journal.value, name)?.checkpoint,
      ];
      const hash = checkpoint && "hash" in checkpoint ? checkpoint.hash : undefined;
      return kept ? hash !== kept.hash : checkpoint !== undefined;
    });
  }

  #hasBegun(entry: WindowSpec): boolean {
    if (!this.#opened.has(entry.deployment)) return false;
    const changed = this.#listChanged(entry);
    const rows = this.#listRows(changed);
    const isUnderWay = ({ name, state }: WorkloadReport): boolean => {
      const container = this.deps.workloads().findContainer(name);
      return (
        state === "stopping" ||
        state === "starting" ||
        (container !== undefined && container.hash === findWire(this.#spec, name)?.hash)
      );
    };
    // A workload that has been removed has no row.
    return rows.length < changed.length || rows.some(isUnderWay);
  }

  #isAboutToChange({ deployment }: WindowSpec): boolean {
    return listChangedEntries(this.#spec, this.#incoming).some((entry) => entry.deployment === deployment);
  }

  #release(entry: WindowSpec): void {
    this.#opened.delete(entry.deployment);
    const rest = withoutHold(this.deps.held.value, entry);
    void this.deps.held.set(this.#incoming ? withHolds(rest, this.#spec, this.#incoming) : rest);
  }

  /** Returns undefined if the window is open, or there is none. */
  #findWait(window: TimeWindow | undefined, name: string): Wait | undefined {
    if (!window) return undefined;
    const problem = this.deps.clock.findProblem() ?? findUnusable(window.start, window.timezone);
    if (problem) return { reason: "WaitingForClock", message: `waiting for its ${name}, but ${problem}` };
    const now = this.deps.host.now();
    const { isOpen, changesAt } = windowState(window, now);
    this.#wakeInMs = Math.min(this.#wakeInMs, changesAt - now);
    if (isOpen) return undefined;
    const message = `waiting for its ${name}, which opens at ${formatInstant(changesAt)}`;
    return { reason: "WaitingForWindow", message, opensAt: changesAt };
  }

  #lacksImage(name: string): boolean {
    const { held, workloads } = this.deps;
    const inUse = Object.entries(held.value.workloads).flatMap(([other, wire]) =>
      wire && workloads().findContainer(other)?.hash === wire.hash
        ? (asSupported(parseDesired("", wire))?.images ?? [])
        : [],
    );
    const present = [...held.value.pulled, ...inUse];
    return this.#spec?.desired.get(name)?.images.some((image) => !present.includes(image)) ?? false;
  }

  /** Returns undefined while the workers have yet to say, or are switching. Adds what must be pulled to `pulls`. */
  #findStep(entry: WindowSpec, pulls: Map<string, WorkloadSpec>): "hold" | "open" | "release" | undefined {
    const { workloads, isDraining } = this.deps;
    if (this.#hasBegun(entry)) return "release";
    const [isOpened, recorded] = [this.#opened.has(entry.deployment), this.#listChanged(entry)];
    const rows = this.#listRows(recorded);
    if (!rows.every(isInspected)) return undefined;
    const changed = recorded.filter((name) => this.#keptHash(name) !== findWire(this.#spec, name)?.hash);
    if (changed.length === 0) return isOpened ? "release" : "open";
    const interrupts = rows.some(
      (row) => changed.includes(row.name) && isInUse(row, workloads().findContainer(row.name)),
    );
    const closed = interrupts ? this.#findWait(entry.window, "window") : undefined;
    if (isOpened) return closed && rows.every(({ state }) => state === "waiting") ? "hold" : undefined;
    if (isDraining()) return "hold";
    const missing = interrupts || entry.downloadWindow ? changed.filter((name) => this.#lacksImage(name)) : [];
    if (missing.length === 0 && !closed) return "open";
    const downloadWait = missing.length > 0 ? this.#findWait(entry.downloadWindow, "download window") : undefined;
    const sibling: Wait = { reason: "WaitingForImage", message: `waiting for the image of ${missing[0]}` };
    for (const name of recorded) this.#waits.set(name, downloadWait ?? closed ?? sibling);
    for (const name of downloadWait ? [] : missing) {
      const spec = this.#spec?.desired.get(name);
      if (spec) pulls.set(name, spec);
    }
    return "hold";
  }

  #hold({ deployment }: WindowSpec): void {
    const { held, onSwitch } = this.deps;
    void held.set({ ...held.value, opened: held.value.opened.filter((name) => name !== deployment) });
    if (this.#opened.delete(deployment)) onSwitch();
  }

  /** If the mark were not on disk, a restarted agent would bring the old containers back. */
  #open({ deployment }: WindowSpec): void {
    const { held, log, onSwitch } = this.deps;
    const spec = this.#spec;
    void held.set({ ...held.value, opened: sortedUnique([...held.value.opened, deployment]) });
    const onWritten = (): void => {
      const isCurrent = sameValue(spec?.workloads, this.#spec?.workloads) && held.value.opened.includes(deployment);
      if (!isCurrent || this.#isClosed || this.#opened.has(deployment)) return;
      log(`${deployment} may switch now`);
      this.#opened.add(deployment);
      onSwitch();
      this.deps.onChange();
    };
    // The state directory reports a failure as a condition of the device, and the next check tries again.
    held.ensureWritten().then(onWritten, () => {});
  }
}
