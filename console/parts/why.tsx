import type { JSX } from "preact";
import type { ExplainedConstraint } from "../../core/explain/terms.ts";
import { describeRestart } from "../../core/explain/wording.ts";
import { summarizeNames } from "../../core/util/text.ts";
import { call } from "../api.ts";
import { usePolled } from "../polling.ts";
import { deploymentLink } from "../route.ts";
import { Badge, Card, Loaded, Time } from "./basics.tsx";

function Terms({ title, explained }: { title: string; explained: ExplainedConstraint }): JSX.Element {
  return (
    <div class="stack">
      <div>
        {title} <code>{explained.constraint}</code>
      </div>
      {explained.terms.map(({ term, property, value, result }, i) => (
        <div key={i}>
          <Badge condition={result ? "healthy" : "failing"}>{String(result)}</Badge> <code>{term}</code>{" "}
          <span class="quiet">
            as {property} is {value === null ? "not set" : JSON.stringify(value)}
          </span>
        </div>
      ))}
    </div>
  );
}

export function Why({ device, workload }: { device: string; workload: string }): JSX.Element {
  const why = usePolled(
    `${device}/${workload}`,
    () => call("query/why", { device, workload }),
    () => 5000,
  );
  return (
    <Card title={`Why ${workload}`}>
      <Loaded from={why}>
        {({ state, reason, online, waitingFor, candidates, lastRestart }) => (
          <ul class="rows">
            <li>
              It is <strong>{state}</strong>
              {reason && `: ${reason}`}.{!online && " That is the last word from the device, which is offline."}
              {waitingFor.filter((text) => text !== reason).map((text) => ` It waits for ${text}.`)}
            </li>
            {candidates.length === 0 && <li>No deployment has a workload of this name.</li>}
            {candidates.map(({ deployment, priority, outcome, by, where, devices, accepts }) => (
              <li key={deployment}>
                <div>
                  <a href={deploymentLink(deployment)}>{deployment}</a>, priority {priority}: <strong>{outcome}</strong>
                  {by && ` by ${by}`}
                </div>
                {where ? (
                  <Terms title="It is for devices where" explained={where} />
                ) : (
                  `It is for ${devices ? summarizeNames(devices, 10) || "no device" : "every device"}.`
                )}
                {accepts && <Terms title="The device accepts" explained={accepts} />}
              </li>
            ))}
            {lastRestart && (
              <li>
                Last moved <Time at={lastRestart.at} />: {describeRestart(lastRestart)}.
              </li>
            )}
          </ul>
        )}
      </Loaded>
    </Card>
  );
}
