import type { JSX } from "preact";
import { useEffect } from "preact/hooks";
import { formatCount } from "../../core/util/text.ts";
import { call } from "../api.ts";
import { conditionFor } from "../conditions.ts";
import { refreshAll, usePolled } from "../polling.ts";
import { deviceLink } from "../route.ts";
import { Badge, Loaded, Table } from "./basics.tsx";
import { Failures } from "./failures.tsx";
import { RolloutProgress } from "./rollout.tsx";

/** Follows a confirmed plan until its wait is over. */
export function LandingView({ id, change, stored }: { id: string; change: number; stored: boolean }): JSX.Element {
  const landing = usePolled(
    id,
    () => call("landing", { id }),
    ({ outcome }) => (outcome ? undefined : 400),
  );
  useEffect(refreshAll, [landing.data?.outcome]);
  return (
    <Loaded from={landing}>
      {({ outcome, counts, rows, rollouts }) => (
        <>
          <p role="status" class="links">
            <strong>
              {stored ? `Change ${change}` : "Nothing to store"}: {outcome ?? "under way"}
            </strong>
            {Object.entries(counts).map(
              ([verdict, count]) =>
                count > 0 && (
                  <Badge key={verdict} condition={conditionFor(verdict)}>
                    {formatCount(count)} {verdict}
                  </Badge>
                ),
            )}
          </p>
          {rollouts.map((rollout) => (
            <div key={rollout.deployment}>
              <RolloutProgress rollout={rollout} />
              <Failures failures={rollout.failed} />
            </div>
          ))}
          {rows.length > 0 && (
            <Table
              columns={["Workload", "State", "Reason"]}
              rows={rows.map(({ device, workload, verdict, state, reason }) => [
                `${device}/${workload}`,
                <a key="link" href={deviceLink(device, workload)}>
                  {device}/{workload}
                </a>,
                <Badge key="state" condition={conditionFor(verdict)}>
                  {verdict === "done" || verdict === "pending" ? state : verdict}
                </Badge>,
                reason,
              ])}
            />
          )}
        </>
      )}
    </Loaded>
  );
}
