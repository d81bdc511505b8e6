import type { JSX } from "preact";
import type { HistoryEntry } from "../../core/explain/history.ts";
import { formatCount, summarizeNames } from "../../core/util/text.ts";
import type { DeviceSummary } from "../../core/views/device-view.ts";
import { call } from "../api.ts";
import { type Condition, conditionFor, conditions } from "../conditions.ts";
import { Badge, Card, Loaded, Notice, Table } from "../parts/basics.tsx";
import { ChangeButton } from "../parts/change-dialog.tsx";
import { Failures, failuresOf } from "../parts/failures.tsx";
import { History } from "../parts/history.tsx";
import { RolloutProgress } from "../parts/rollout.tsx";
import { usePolled } from "../polling.ts";
import type { DeploymentBrief, Overview } from "../protocol.ts";
import { deploymentLink } from "../route.ts";

/** How many containers of each deployment are in each condition. */
function tracker(devices: readonly DeviceSummary[]): (deployment: string) => JSX.Element {
  const counts = new Map<string, number>();
  for (const { online, workloads } of devices) {
    for (const { deployment, condition } of workloads) {
      const key = `${deployment} ${online ? condition : "offline"}`;
      counts.set(key, (counts.get(key) ?? 0) + 1);
    }
  }
  return (deployment) => {
    const countOf = (condition: Condition): number => counts.get(`${deployment} ${condition}`) ?? 0;
    const badges = conditions.filter(countOf).map((condition) => (
      <Badge key={condition} condition={condition}>
        {formatCount(countOf(condition))} {condition}
      </Badge>
    ));
    return <span class="links">{badges.length > 0 ? badges : <span class="quiet">on no device</span>}</span>;
  };
}

function Selector({ where, devices }: DeploymentBrief): JSX.Element {
  if (where === undefined) return <span>{devices ? summarizeNames(devices, 5) || "no device" : "every device"}</span>;
  return (
    <a href={`#/?${new URLSearchParams({ where })}`}>
      <code>{where}</code>
    </a>
  );
}

export function DeploymentsPage({ deployments, devices, rollouts }: Overview): JSX.Element {
  if (deployments.length === 0) {
    return (
      <Card title="No deployments yet">
        <p>
          <a href="#/apply">Apply a file</a> to make the first.
        </p>
      </Card>
    );
  }
  const countsOf = tracker(devices);
  const rows = deployments.map((brief): [string, ...JSX.Element[]] => {
    const rollout = rollouts.find(({ deployment }) => deployment === brief.name);
    return [
      brief.name,
      <a key="name" href={deploymentLink(brief.name)}>
        {brief.name}
      </a>,
      <Selector key="for" {...brief} />,
      countsOf(brief.name),
      rollout ? (
        <Badge condition={conditionFor(rollout.state)}>{rollout.state}</Badge>
      ) : (
        <span class="quiet">none</span>
      ),
    ];
  });
  return (
    <div class="card">
      <Table columns={["Deployment", "For", "Containers", "Rollout"]} rows={rows} />
    </div>
  );
}

const revises = ({ acts }: HistoryEntry): boolean => acts.some(({ action }) => !action.startsWith("rollout "));

const steering = { running: ["Pause", "Abort"], paused: ["Resume", "Abort"] } as const;
const actions = { Pause: "pause", Resume: "resume", Abort: "abort" } as const;

export function DeploymentPage({ name, overview }: { name: string; overview: Overview }): JSX.Element {
  const { deployments, devices, rollouts, head } = overview;
  const definition = usePolled(
    `${name} ${head}`,
    () => call("document", { name }),
    () => undefined,
  );
  const brief = deployments.find((candidate) => candidate.name === name);
  const rollout = rollouts.find(({ deployment }) => deployment === name);
  const present = failuresOf(devices, name);
  const failures = [
    ...present,
    ...(rollout?.failed ?? []).filter(({ device }) => !present.some((own) => own.device === device)),
  ];
  const rollBack = (label: string, title: string, to?: number): JSX.Element => (
    <ChangeButton label={label} title={title} proposal={{ type: "rollback", deployment: name, to }} />
  );
  const buttons = (rollout?.state === "running" || rollout?.state === "paused" ? steering[rollout.state] : []).map(
    (label) => (
      <ChangeButton
        key={label}
        label={label}
        title={`${label} the rollout of ${name}`}
        proposal={{ type: "rollout", deployment: name, action: actions[label] }}
      />
    ),
  );
  return (
    <>
      {brief ? (
        <div class="heading">
          <p class="links">
            <span>
              For <Selector {...brief} />
            </span>
            {tracker(devices)(name)}
          </p>
          {rollBack("Roll back", `Roll back ${name}`)}
        </div>
      ) : (
        <Notice kind="info">There is no deployment of this name now.</Notice>
      )}
      {rollout && (
        <Card title="Rollout" aside={<div class="buttons">{buttons}</div>}>
          <RolloutProgress rollout={rollout} sizes={brief?.waves} />
        </Card>
      )}
      {failures.length > 0 && (
        <Card title="Failures">
          <Failures failures={failures} />
        </Card>
      )}
      <div class="columns halves">
        <History
          kind="Deployment"
          name={name}
          head={head}
          action={(entry, entries) =>
            revises(entry) &&
            entry !== entries.find(revises) &&
            entry.acts.every(({ action }) => action !== "delete") &&
            rollBack("Go back to this", `Go back to this revision of ${name}, change ${entry.change}`, entry.change)
          }
        />
        {brief && (
          <Card title="Definition">
            <Loaded from={definition}>{({ yaml }) => <code class="diff">{yaml}</code>}</Loaded>
          </Card>
        )}
      </div>
    </>
  );
}
