import type { JSX } from "preact";
import { stageWords } from "../../core/explain/wording.ts";
import type { FollowedRollout } from "../../core/rollout/view.ts";
import { formatCount, plural } from "../../core/util/text.ts";
import { Badge } from "./components.tsx";
import { type Condition, toCondition } from "./conditions.ts";

function waveStatus({ state, wave, failed }: FollowedRollout, number: number): [Condition, string] {
  if (state === "completed" || number < wave) return ["healthy", "done"];
  return number === wave ? [failed.length > 0 ? "failing" : toCondition(state), state] : ["stopped", "not started"];
}

const formatWaveSize = (size = ""): string => (/^\d+$/.test(size) ? plural(Number(size), "device") : size);

/** `sizes` has the size of each wave, if the caller knows them. */
export function RolloutProgress({ rollout, sizes = [] }: { rollout: FollowedRollout; sizes?: string[] }): JSX.Element {
  const { state, reason, change, admitted, waves, devices, stalled } = rollout;
  return (
    <div class="stack">
      <p>
        <Badge condition={toCondition(state)}>{state}</Badge> Change {change}, {plural(admitted, "device")} admitted.{" "}
        {stalled ? "The rollout is waiting for a device to come online." : reason}
      </p>
      <ol class="waves">
        {Array.from({ length: waves }, (_, i) => {
          const [condition, word] = waveStatus(rollout, i + 1);
          return (
            <li key={i} class={condition}>
              <strong>Wave {i + 1}</strong>
              {sizes.length === waves && `: ${formatWaveSize(sizes[i])}`}
              <div>{word}</div>
            </li>
          );
        })}
      </ol>
      <p class="links">
        {Object.entries(devices).map(([stage, count]) => (
          <Badge key={stage} condition={toCondition(stage)}>
            {formatCount(count)} {stageWords[stage] ?? stage}
          </Badge>
        ))}
      </p>
    </div>
  );
}
