import type { JSX } from "preact";
import { useMemo, useRef } from "preact/hooks";
import { type Constraint, compileExpression } from "../../core/constraint/compile.ts";
import { parseConstraint } from "../../core/constraint/parse.ts";
import { errorMessage } from "../../core/util/errors.ts";
import { compareText, own, sortedUnique } from "../../core/util/records.ts";
import { formatCount, plural } from "../../core/util/text.ts";
import type { DeviceSummary } from "../../core/views/device-view.ts";
import { conditionOf, conditions } from "../conditions.ts";
import { Badge, Card } from "../parts/basics.tsx";
import { Cells } from "../parts/cells.tsx";
import { Failures, failuresOf } from "../parts/failures.tsx";
import { setQuery } from "../route.ts";

/** Beyond these, cells lose their names, and groups go into one. */
const most = { named: 150, groups: 200 };

const rankOf = (device: DeviceSummary | undefined): number => (device ? conditions.indexOf(conditionOf(device)) : 0);

/** While what is typed is no constraint yet, the last that was still filters. */
function useConstraint(text: string): { matches: Constraint; complaint?: string } {
  const last = useRef<Constraint>(() => true);
  return useMemo(() => {
    try {
      last.current = text.trim() ? compileExpression(parseConstraint(text)) : () => true;
      return { matches: last.current };
    } catch (error) {
      return { matches: last.current, complaint: errorMessage(error) };
    }
  }, [text]);
}

/** `devices` come worst first, and so do the groups. */
function groupsOf(devices: DeviceSummary[], key: string): [string, DeviceSummary[]][] {
  const groups = new Map<string, DeviceSummary[]>();
  for (const device of devices) {
    const value = own(device.properties, key);
    let title = key ? `${key}${value === undefined ? " is not set" : `: ${value}`}` : "All devices";
    if (!groups.has(title) && groups.size >= most.groups) title = "The other values";
    if (!groups.get(title)?.push(device)) groups.set(title, [device]);
  }
  return [...groups].sort(([a, [first]], [b, [other]]) => rankOf(first) - rankOf(other) || compareText(a, b));
}

function Counts({ devices }: { devices: DeviceSummary[] }): JSX.Element {
  const counts = conditions.map(() => 0);
  for (const device of devices) counts[rankOf(device)] = (counts[rankOf(device)] ?? 0) + 1;
  return (
    <span class="links">
      {conditions.map(
        (condition, i) =>
          !!counts[i] && (
            <Badge key={condition} condition={condition}>
              {formatCount(counts[i])} {condition}
            </Badge>
          ),
      )}
    </span>
  );
}

function NoDevices(): JSX.Element {
  return (
    <Card title="No devices yet">
      <p>Make a token, and enrol a gateway with it:</p>
      <code class="diff">{"drover token create --device gw-1\ndrover-agent install --name gw-1 --token TOKEN"}</code>
    </Card>
  );
}

export function FleetPage({ devices, query }: { devices: DeviceSummary[]; query: URLSearchParams }): JSX.Element {
  const [where, key] = [query.get("where") ?? "", query.get("group") ?? ""];
  const { matches, complaint } = useConstraint(where);
  const sorted = useMemo(() => devices.toSorted((a, b) => rankOf(a) - rankOf(b)), [devices]);
  const keys = useMemo(() => sortedUnique(devices.flatMap(({ properties }) => Object.keys(properties))), [devices]);
  const shown = useMemo(() => sorted.filter(({ properties }) => matches(properties)), [sorted, matches]);
  const results = useMemo(() => {
    const groups = groupsOf(shown, key);
    const failures = failuresOf(shown.filter(({ online }) => online));
    return (
      <>
        {failures.length > 0 && (
          <Card title="Problems">
            <Failures failures={failures} most={5} />
          </Card>
        )}
        <div class={key && shown.length <= 2000 ? "columns" : "stack"}>
          {groups.map(([title, members], i) => (
            <Card key={title} title={title} aside={key && <Counts devices={members} />}>
              <Cells
                devices={members}
                ahead={groups.slice(0, i).reduce((sum, [, { length }]) => sum + length, 0)}
                label={`Devices, ${title}`}
                named={shown.length <= most.named}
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
            aria-invalid={complaint !== undefined}
            aria-describedby="complaint"
            onInput={(event) => setQuery("where", event.currentTarget.value)}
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
      <code id="complaint" class="complaint" hidden={!complaint}>
        {complaint}
      </code>
      <p class="links" role="status">
        <strong>
          {shown.length < devices.length && `${formatCount(shown.length)} of `}
          {plural(devices.length, "device")}
        </strong>
        <Counts devices={shown} />
      </p>
      {shown.length > 0 ? results : <p class="quiet">No device matches.</p>}
    </>
  );
}
