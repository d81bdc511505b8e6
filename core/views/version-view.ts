import { compareText, groupBy } from "../util/records.ts";
import type { WorkloadView } from "./workload-view.ts";

/** `devices` is how many devices run the image. `offline` is how many of those are counted by an old report. */
export type VersionView = { workload: string; image: string; digest: string | null; devices: number; offline: number };

/** The control plane of release 0.1.0 sends no `runningImage`, but shows `running` only for the wanted inputs. */
function runningImageOf({ runningImage, state, image }: WorkloadView): string | null {
  if (runningImage !== undefined) return runningImage;
  return state === "running" ? image : null;
}

/** Counts the running containers by workload, image and digest. Each workload's most common image comes first. */
export function countVersions(workloads: readonly WorkloadView[]): VersionView[] {
  const running = workloads.flatMap((view) => {
    const image = runningImageOf(view);
    return image === null ? [] : { workload: view.workload, image, digest: view.digest, online: view.online };
  });
  const groups = groupBy(running, ({ workload, image, digest }) => JSON.stringify([workload, image, digest]));
  return [...groups]
    .sort(([a], [b]) => compareText(a, b))
    .flatMap(([, rows]) => {
      const offline = rows.filter(({ online }) => !online).length;
      return rows.slice(0, 1).map(({ online: _, ...version }) => ({ ...version, devices: rows.length, offline }));
    })
    .sort((a, b) => compareText(a.workload, b.workload) || b.devices - a.devices);
}
