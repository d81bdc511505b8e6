import { stageWords } from "../../core/explain/wording.ts";
import type { FollowedRollout } from "../../core/rollout/view.ts";
import { plural } from "../../core/util/text.ts";

export function rolloutLine({ deployment, state, reason, wave, waves, admitted, devices }: FollowedRollout): string {
  const stages = Object.entries(devices)
    .sort()
    .map(([stage, count]) => `${count} ${stageWords[stage] ?? stage}`);
  const counts =
    stages.length > 0 ? `wave ${wave} of ${waves}; ${stages.join(", ")}` : `${plural(admitted, "device")} admitted`;
  return `rollout of ${deployment}: ${state}; ${counts}${reason && `; ${reason}`}`;
}

export function failureLines({ failed }: FollowedRollout): string[] {
  return failed.map(({ device, reason }) => `  failed: ${device}/${reason}`);
}
