import type { HistoryEntry } from "./history.ts";

/** `steps` are the changes that the control plane made because of this one, oldest first. */
export type FoldedEntry = HistoryEntry & { steps: HistoryEntry[] };

/** Takes entries newest first. A step whose cause is not among them stays an entry of its own. */
export function foldHistory(entries: readonly HistoryEntry[]): FoldedEntry[] {
  const folded = new Map<number, FoldedEntry>();
  /** The change that last asked for each device's deletion. */
  const deletions = new Map<string, FoldedEntry>();
  for (const entry of entries.toReversed()) {
    const devices = entry.acts.filter(({ kind }) => kind === "Device");
    // One step can finish several deletions. It is folded only if one change asked for all of them.
    const [deletion, ...others] = new Set(entry.automatic ? devices.map(({ name }) => deletions.get(name)) : []);
    const cause = folded.get(entry.causedBy ?? 0) ?? (others.length === 0 ? deletion : undefined);
    if (cause) {
      cause.steps.push(entry);
      continue;
    }
    const own = { ...entry, steps: [] };
    folded.set(entry.change, own);
    for (const { name, startsDeletion } of devices) if (startsDeletion) deletions.set(name, own);
  }
  return [...folded.values()].reverse();
}
