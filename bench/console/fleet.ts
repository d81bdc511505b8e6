import type { Transport } from "../../cli/client/transport.ts";
import { startConsole } from "../../cli/console-server/server.ts";
import type { WorkloadSummary } from "../../core/views/device-summary.ts";
import type { DeviceSummary } from "../../core/views/device-view.ts";

const sites = ["aberdeen", "bergen", "cork", "dover", "esbjerg", "faro"];

/** Each is for one device in so many. */
const troubles: [every: number, Partial<WorkloadSummary>][] = [
  [41, { condition: "failing", state: "retrying", reason: "exited with code 1" }],
  [13, { condition: "changing", state: "pulling" }],
  [59, { condition: "stopped", state: "stopped" }],
];

function deviceNumber(i: number): DeviceSummary {
  const trouble = troubles.find(([every]) => i % every === 5)?.[1];
  const name = `gw-${String(i).padStart(2, "0")}`;
  return {
    name,
    online: i % 29 !== 9,
    enrolled: true,
    deleting: false,
    drain: i === 20 ? "drained" : null,
    drainWaitsFor: [],
    problems: [],
    inSync: true,
    properties: { "drover.name": name, site: sites[i % sites.length] ?? "", memory: 256 * (1 + (i % 4)) },
    workloads: [
      { workload: "sensor", deployment: "telemetry", state: "running", reason: "", condition: "healthy", ...trouble },
    ],
  };
}

/** `asked` has every route that was called, and `bodies` the last request to each. */
type Served = Awaited<ReturnType<typeof startConsole>> & { asked: string[]; bodies: Map<string, unknown> };

/** The built console, before a control plane that is only a list of devices. */
export async function serveMadeUpFleet(count: number): Promise<Served> {
  const [asked, bodies] = [[] as string[], new Map<string, unknown>()];
  const devices = Array.from({ length: count }, (_, i) => deviceNumber(i));
  const transport: Transport = {
    url: "https://fleet.example",
    explain: async (complaint) => complaint,
    async post(route, body) {
      asked.push(route);
      bodies.set(route, JSON.parse(body));
      return { status: 200, payload: JSON.stringify({ head: 1, items: route === "query/fleet" ? devices : [] }) };
    },
  };
  return { ...(await startConsole(transport, "dist/console", 0)), asked, bodies };
}
