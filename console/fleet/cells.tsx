import type { JSX } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { chunks, memoize } from "../../core/util/records.ts";
import type { DeviceSummary } from "../../core/views/device-view.ts";
import { describeTrouble, deviceCondition, marks } from "../common/conditions.ts";
import { deviceLink } from "../common/route.ts";
import { scheduleInFrame } from "./frame-queue.ts";

function cell(device: DeviceSummary, tabIndex: number): JSX.Element {
  const [condition, trouble] = [deviceCondition(device), describeTrouble(device)];
  const title = `${device.name}: ${condition}${trouble ? `, ${trouble}` : ""}`;
  return (
    <a
      key={device.name}
      class={`cell ${condition}`}
      href={deviceLink(device.name)}
      tabIndex={tabIndex}
      title={title}
      aria-label={title}
      data-mark={marks[condition]}
    >
      {device.name}
    </a>
  );
}

/**
 * Preact skips a virtual node that it rendered before, so caching them keeps filtering fast with thousands of cells.
 */
const cachedCell = memoize((device: DeviceSummary) => cell(device, -1));

/** The arrow keys move the focus between cells. Tab moves it between groups. */
function moveFocus(event: KeyboardEvent): void {
  const cells = [...(event.currentTarget as HTMLElement).querySelectorAll("a")];
  const [from, top] = [cells.indexOf(event.target as HTMLAnchorElement), cells[0]?.offsetTop];
  const columns = Math.max(
    cells.findIndex(({ offsetTop }) => offsetTop !== top),
    1,
  );
  const steps: Record<string, number> = { ArrowRight: 1, ArrowLeft: -1, ArrowDown: columns, ArrowUp: -columns };
  const step = event.key === "Home" ? -from : event.key === "End" ? cells.length - 1 - from : steps[event.key];
  if (step === undefined) return;
  event.preventDefault();
  cells[from + step]?.focus();
}

const [blockSize, screenful] = [240, 960];

/**
 * A block of cells, which the browser lays out only while it is visible. `ahead` is the number of cells before it.
 * Blocks past the first screenful render in later frames, so that thousands of cells never delay a key press.
 */
function Block({
  devices,
  ahead,
  isFirst,
}: {
  devices: DeviceSummary[];
  ahead: number;
  isFirst: boolean;
}): JSX.Element {
  const drawn = useRef<DeviceSummary[]>([]);
  const [, redraw] = useState({});
  if (ahead < screenful) drawn.current = devices;
  useEffect(() => {
    if (drawn.current === devices) return undefined;
    return scheduleInFrame(() => {
      drawn.current = devices;
      redraw({});
    });
  }, [devices]);
  return (
    <div class="cells">
      {drawn.current.map((device, i) => (isFirst && i === 0 ? cell(device, 0) : cachedCell(device)))}
    </div>
  );
}

type Props = { devices: DeviceSummary[]; ahead: number; label: string; named: boolean };

export function Cells({ devices, ahead, label, named }: Props): JSX.Element {
  return (
    <nav aria-label={label} class={named ? "named" : "dense"} onKeyDown={moveFocus}>
      {chunks(devices, blockSize).map((block, i) => (
        <Block key={i} devices={block} ahead={ahead + i * blockSize} isFirst={i === 0} />
      ))}
    </nav>
  );
}
