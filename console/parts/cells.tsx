import type { JSX } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { chunks, memoize } from "../../core/util/records.ts";
import type { DeviceSummary } from "../../core/views/device-view.ts";
import { conditionOf, marks, troubleOf } from "../conditions.ts";
import { inTurn } from "../in-turn.ts";
import { deviceLink } from "../route.ts";

function cell(device: DeviceSummary, tabIndex: number): JSX.Element {
  const [condition, trouble] = [conditionOf(device), troubleOf(device)];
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

/** Preact skips a node that it has seen, which keeps typing quick over thousands of cells. */
const laterCell = memoize((device: DeviceSummary) => cell(device, -1));

/** Tab goes from group to group, and the arrows from cell to cell. */
function move(event: KeyboardEvent): void {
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
 * The browser lays out only the blocks that are in view. One with a screenful of cells `ahead` of it is also drawn
 * later, each in its turn, so that a key is never held up by thousands of cells.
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
    return inTurn(() => {
      drawn.current = devices;
      redraw({});
    });
  }, [devices]);
  return (
    <div class="cells">
      {drawn.current.map((device, i) => (isFirst && i === 0 ? cell(device, 0) : laterCell(device)))}
    </div>
  );
}

type Props = { devices: DeviceSummary[]; ahead: number; label: string; named: boolean };

export function Cells({ devices, ahead, label, named }: Props): JSX.Element {
  return (
    <nav aria-label={label} class={named ? "named" : "dense"} onKeyDown={move}>
      {chunks(devices, blockSize).map((block, i) => (
        <Block key={i} devices={block} ahead={ahead + i * blockSize} isFirst={i === 0} />
      ))}
    </nav>
  );
}
