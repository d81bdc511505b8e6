import type { JSX } from "preact";
import { stageWords } from "../../core/explain/wording.ts";
import type { FollowedRollout } from "../../core/rollout/view.ts";
import { formatCount, plural } from "../../core/util/text.ts";
import { type Condition, conditionFor } from "../conditions.ts";
import { Badge } from "./basics.tsx";

function standingOf({ state, wave, failed }: FollowedRollout, number: number): [Condition, string] {
  if (state === "completed" || number < wave) return ["healthy", "done"];
  return number === wave ? [failed.length > 0 ? "failing" : conditionFor(state), state] : ["stopped", "not begun"];
}

const sizeOf = (size = ""): string => (/^\d+$/.test(size) ? plural(Number(size), "device") : size);

/** `sizes` are those of its waves, if they are known. */
export function RolloutProgress({ rollout, sizes = [] }: { rollout: FollowedRollout; sizes?: string[] }): JSX.Element {
  const { state, reason, change, admitted, waves, devices, stalled } = rollout;
  // The failure that follows it is shown with the others.
  const headline = rollout.failed.length > 0 ? reason.split(";")[0] : reason;
  return (
    <div class="stack">
      <p>
        <Badge condition={conditionFor(state)}>{state}</Badge> Change {change}, {plural(admitted, "device")} admitted.{" "}
        {stalled ? "Only a device that comes online can move it on." : headline}
      </p>
      <ol class="waves">
        {Array.from({ length: waves }, (_, i) => {
          const [condition, word] = standingOf(rollout, i + 1);
          return (
            <li key={i} class={condition}>
              <strong>Wave {i + 1}</strong>
              {sizes.length === waves && `: ${sizeOf(sizes[i])}`}
              <div>{word}</div>
            </li>
          );
        })}
      </ol>
      <p class="links">
        {Object.entries(devices).map(([stage, count]) => (
          <Badge key={stage} condition={conditionFor(stage)}>
            {formatCount(count)} {stageWords[stage] ?? stage}
          </Badge>
        ))}
      </p>
    </div>
  );
}
