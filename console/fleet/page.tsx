import type { JSX } from "preact";
import { useEffect, useMemo, useRef, useState } from "preact/hooks";
import { type Constraint, compileExpression } from "../../core/constraint/compile.ts";
import { parseConstraint } from "../../core/constraint/parse.ts";
import { TermChecker, termWarnings } from "../../core/constraint/term-check.ts";
import { errorMessage } from "../../core/util/errors.ts";
import { compareText, groupBy, own, sortedUnique } from "../../core/util/records.ts";
import { formatCount, plural } from "../../core/util/text.ts";
import type { DeviceSummary } from "../../core/views/device-view.ts";
import { Card, ConditionCounts, ErrorText, Notice } from "../common/components.tsx";
import { conditions, deviceCondition } from "../common/conditions.ts";
import { collectFailures, Failures } from "../common/failures.tsx";
import { setQuery } from "../common/route.ts";
import { FleetActions } from "./actions.tsx";
import { Cells } from "./cells.tsx";
import { RecentEvents } from "./events.tsx";
import { DeviceTable } from "./table.tsx";
import { Versions } from "./versions.tsx";

/** With more devices than `named`, cells show no names. Groups beyond `groups` are merged into one. */
const limits = { named: 150, groups: 200 };
const typingPauseMs = 400;

const severityRank = (device: DeviceSummary | undefined): number =>
  device ? conditions.indexOf(deviceCondition(device)) : 0;

/** While the text is not a valid constraint, the last valid one keeps filtering. */
function useConstraint(text: string): { matches: Constraint; error?: string } {
  const last = useRef<Constraint>(() => true);
  return useMemo(() => {
    try {
      last.current = text.trim() ? compileExpression(parseConstraint(text)) : () => true;
      return { matches: last.current };
    } catch (error) {
      return { matches: last.current, error: errorMessage(error) };
    }
  }, [text]);
}

/** Looks for likely mistakes once the typing has paused, because that takes another pass over all devices. */
function useMistakes(where: string, devices: DeviceSummary[]): string[] {
  const [checked, setChecked] = useState("");
  useEffect(() => {
    const timer = setTimeout(() => setChecked(where), typingPauseMs);
    return () => clearTimeout(timer);
  }, [where]);
  return useMemo(() => {
    if (!where || where !== checked) return [];
    const checker = new TermChecker([where]);
    for (const { name, properties } of devices) checker.observe(name, properties);
    return termWarnings(checker.results());
  }, [where, checked, devices]);
}

/**
 * Groups devices by a property. `devices` must be sorted most severe first, and the groups are returned in that order.
 */
function groupDevices(devices: DeviceSummary[], key: string): [string, DeviceSummary[]][] {
  const groups = new Map<string, DeviceSummary[]>();
  for (const device of devices) {
    const value = own(device.properties, key);
    let title = key ? `${key}${value === undefined ? " is not set" : `: ${value}`}` : "All devices";
    if (!groups.has(title) && groups.size >= limits.groups) title = "Other values";
    if (!groups.get(title)?.push(device)) groups.set(title, [device]);
  }
  return [...groups].sort(
    ([a, [first]], [b, [other]]) => severityRank(first) - severityRank(other) || compareText(a, b),
  );
}

function Counts({ devices }: { devices: DeviceSummary[] }): JSX.Element {
  const groups = groupBy(devices, deviceCondition);
  return <ConditionCounts count={(condition) => groups.get(condition)?.length ?? 0} />;
}

function NoDevices(): JSX.Element {
  return (
    <Card title="No devices yet">
      <p>Create a token, and enroll a gateway with it:</p>
      <code class="diff">{"drover token create --device gw-1\ndrover-agent install --name gw-1 --token TOKEN"}</code>
    </Card>
  );
}

/** `staleAt` is when the devices were read, if they cannot be read now. */
type Props = { devices: DeviceSummary[]; query: URLSearchParams; staleAt?: number };

export function FleetPage({ devices, query, staleAt }: Props): JSX.Element {
  const [where = "", key = "", search = "", sort = ""] = ["where", "group", "name", "sort"].map(
    (name) => query.get(name) ?? "",
  );
  const { matches, error } = useConstraint(where);
  const mistakes = useMistakes(error ? "" : where.trim(), devices);
  const sorted = useMemo(() => devices.toSorted((a, b) => severityRank(a) - severityRank(b)), [devices]);
  const keys = useMemo(() => sortedUnique(devices.flatMap(({ properties }) => Object.keys(properties))), [devices]);
  const isShown = useMemo(() => {
    const part = search.trim().toLowerCase();
    return ({ name, properties }: DeviceSummary) => name.toLowerCase().includes(part) && matches(properties);
  }, [matches, search]);
  const shown = useMemo(() => sorted.filter(isShown), [sorted, isShown]);
  const table = useMemo(
    () => <DeviceTable devices={devices} isShown={isShown} sort={sort || "Condition"} staleAt={staleAt} />,
    [devices, isShown, sort, staleAt],
  );
  const versions = useMemo(() => <Versions devices={shown} />, [shown]);
  const results = useMemo(() => {
    const groups = groupDevices(shown, key);
    const failures = collectFailures(shown.filter(({ online }) => online));
    const offline = shown.flatMap(({ name, online, enrolled }) =>
      enrolled && !online ? { device: name, reason: "offline" } : [],
    );
    return (
      <>
        {failures.length + offline.length > 0 && (
          <Card title="Problems">
            {failures.length > 0 && <Failures failures={failures} max={5} />}
            {offline.length > 0 && <Failures failures={offline} condition="offline" />}
          </Card>
        )}
        <div class={key && shown.length <= 2000 ? "columns" : "stack"}>
          {groups.map(([title, members], i) => (
            <Card key={title} title={title} aside={key && <Counts devices={members} />}>
              <Cells
                devices={members}
                ahead={groups.slice(0, i).reduce((sum, [, { length }]) => sum + length, 0)}
                label={`Devices, ${title}`}
                named={shown.length <= limits.named}
              />
            </Card>
          ))}
        </div>
      </>
    );
  }, [shown, key]);

  if (devices.length === 0) return <NoDevices />;
  return (
    <>
      <div class="fields">
        <label class="wide">
          Where
          <input
            type="search"
            class="code"
            placeholder="site == north && drover.memory >= 512"
            value={where}
            spellcheck={false}
            autocapitalize="off"
            aria-invalid={error !== undefined}
            aria-describedby="constraint-error"
            onInput={(event) => setQuery("where", event.currentTarget.value)}
          />
        </label>
        <label>
          Name contains
          <input
            type="search"
            value={search}
            spellcheck={false}
            autocapitalize="off"
            onInput={(event) => setQuery("name", event.currentTarget.value)}
          />
        </label>
        <label>
          Group by
          <select value={key} onChange={(event) => setQuery("group", event.currentTarget.value)}>
            <option value="">nothing</option>
            {keys.map((name) => (
              <option key={name}>{name}</option>
            ))}
          </select>
        </label>
      </div>
      <code id="constraint-error" class="constraint-error" hidden={!error}>
        <ErrorText text={error ?? ""} />
      </code>
      {mistakes.length > 0 && <Notice kind="warning">{mistakes.map((text) => `Warning: ${text}`).join("\n")}</Notice>}
      <p class="links" role="status">
        <strong>
          {shown.length < devices.length && `${formatCount(shown.length)} of `}
          {plural(devices.length, "device")}
        </strong>
        <Counts devices={shown} />
      </p>
      <FleetActions shown={shown} isStale={error !== undefined} />
      <div class="sidebar">
        <div class="stack">
          {shown.length > 0 ? (
            <>
              {shown.length > limits.named && table}
              {results}
              {shown.length <= limits.named && table}
            </>
          ) : (
            <p class="quiet">No device matches.</p>
          )}
        </div>
        <div class="stack">
          {shown.length > 0 && versions}
          <RecentEvents />
        </div>
      </div>
    </>
  );
}
