import type { JSX } from "preact";
import { plural, summarizeNames } from "../../core/util/text.ts";
import { DeviceLinks, Notice, Table } from "../common/components.tsx";
import type { Plan } from "../protocol.ts";

const maxDiffs = 20;

export function PlanView({ plan }: { plan: Plan }): JSX.Element {
  const { documents, effects, stops, staged, warnings, refusals } = plan;
  const edited = documents.filter(({ diff }) => diff.length > 0);
  return (
    <>
      {refusals.length > 0 && <Notice kind="error">{refusals.join("\n")}</Notice>}
      {warnings.length > 0 && <Notice kind="warning">{warnings.map((text) => `Warning: ${text}`).join("\n")}</Notice>}
      {documents.length > 0 && (
        <p>
          This will{" "}
          {summarizeNames(
            documents.map(({ action, kind, name }) => `${action} ${kind.toLowerCase()} ${name}`),
            10,
          )}
          .
        </p>
      )}
      {edited.slice(0, maxDiffs).map(({ kind, name, diff }) => (
        <div key={`${kind} ${name}`}>
          {kind} <strong>{name}</strong>
          <code class="diff">{diff.join("\n")}</code>
        </div>
      ))}
      {edited.length > maxDiffs && (
        <p class="quiet">The fields of {plural(edited.length - maxDiffs, "more document")} are not shown.</p>
      )}
      {effects.length > 0 && (
        <Table
          columns={["Action", "Devices"]}
          rows={effects.map(({ action, workload, why, devices }, i) => [
            String(i),
            <>
              {action} <strong>{workload}</strong>
              {action === "update" && " in place"}
              {why.length > 0 && <code class="diff">{why.join("\n")}</code>}
            </>,
            <DeviceLinks key="devices" names={devices} />,
          ])}
        />
      )}
      <p>
        <strong>
          {effects.length > 0 ? `${plural(stops.length, "running container")} would stop` : "No containers will change"}
        </strong>
        {staged.length > 0 && `, in waves for ${summarizeNames(staged)}`}.
      </p>
    </>
  );
}
