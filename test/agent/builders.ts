import { parseDesired } from "../../device-agent/workloads/desired.ts";

export const now = 1_000_000;

export const container = (fields = {}) => ({
  id: "c1",
  members: ["c1"],
  pods: [],
  name: "drover.gw.a",
  ports: [],
  workload: "a",
  hash: "h1",
  state: "running",
  policy: { name: "unless-stopped" },
  createdAt: now - 100,
  startedAt: now - 100,
  finishedAt: 0,
  exitCode: 0,
  outOfMemory: false,
  restartCount: 0,
  stoppedByUser: false,
  stopRecorded: false,
  ranThisBoot: false,
  locked: false,
  imageIds: ["i1"],
  ...fields,
});

export const checkpoint = (fields = {}) => ({
  phase: "running",
  since: now - 100,
  container: "c1",
  hash: "h1",
  boot: "boot",
  startedAt: now - 100,
  restartCount: 0,
  crashes: 0,
  restarts: 0,
  ...fields,
});

export const desired = ({ hash = "h1", inputs, settings = {}, order, needs = [] } = {}) =>
  parseDesired("gw", { name: "a", hash, needs, inputs: { image: "app", ...inputs }, settings, order });

export function planInput(fields = {}) {
  const wanted = "desired" in fields ? fields.desired : desired();
  const own = { name: "a", desired: wanted, settings: wanted?.settings ?? {} };
  return {
    ...own,
    container: container(),
    checkpoint: checkpoint(),
    strays: [],
    peers: [],
    retries: {},
    imageReady: true,
    now,
    ...fields,
  };
}
