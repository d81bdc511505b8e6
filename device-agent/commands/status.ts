import { errorMessage, ValidationError } from "../../core/util/errors.ts";
import { printable, toJson } from "../../core/util/text.ts";
import { table } from "../../terminal/table.ts";
import { log } from "../host/log.ts";
import { podmanVersion } from "../podman/cli.ts";
import { Inspector, listContainers } from "../podman/inspect.ts";
import { isLocked } from "../state/lock.ts";
import { readOrDrop, stateDirectory } from "../state/state-directory.ts";
import type { Container } from "../workloads/container.ts";

async function containersOf(device: string): Promise<Container[]> {
  const ids = (await listContainers(device)).map(({ id }) => id);
  return ids.length > 0 ? new Inspector(await podmanVersion()).inspect(ids) : [];
}

/** From the state directory and podman alone. */
export async function run(options: { state: string; output: "table" | "json" }): Promise<void> {
  const state = stateDirectory(options.state);
  const identity = await state.identity.read();
  if (!identity && !(await state.pendingEnrollment.read()))
    throw new ValidationError(`${state.path} is not enrolled; run "drover-agent enroll", or give another --state`);
  const running = await isLocked(state.path);
  const target = await readOrDrop(state.target, log);
  // What an agent that has ended last said may no longer be so.
  const last = running ? await readOrDrop(state.status, log) : undefined;
  const problems = [...(last?.problems ?? [])];
  const containers = await (identity ? containersOf(identity.name) : Promise.resolve([])).catch((error) => {
    problems.push(`podman: ${errorMessage(error)}`);
    return [];
  });

  const names = new Set([
    ...(target?.workloads ?? []).map(({ name }) => name),
    ...containers.map((one) => one.workload),
  ]);
  const workloads = [...names].sort().map((workload) => {
    const { state = "unknown", reason = "" } = last?.workloads.find(({ name }) => name === workload) ?? {};
    return { workload, state, reason, container: containers.find((one) => one.workload === workload)?.state ?? "none" };
  });
  const link = running ? (last?.link ?? "not connected yet") : "none";
  const summary = {
    name: identity?.name ?? null,
    running,
    link,
    revision: target?.revision ?? 0,
    draining: !!target?.drain,
  };
  if (options.output === "json") return console.log(toJson({ ...summary, problems, workloads }));

  const rows = workloads.map(({ workload, state, container, reason }) => [workload, state, container, reason]);
  const lines = [
    `Device:  ${identity?.name ?? "not enrolled yet"}`,
    `Agent:   ${running ? "running" : "not running"}`,
    `Link:    ${link}`,
    `Target:  ${target ? `revision ${target.revision}${target.drain ? ", draining" : ""}` : "none yet"}`,
    ...problems.map((problem) => `Problem: ${problem}`),
    ...(rows.length > 0 ? ["", ...table(["WORKLOAD", "STATE", "CONTAINER", "REASON"], rows)] : []),
  ];
  console.log(lines.map(printable).join("\n"));
}
