import type { ChangeRequest } from "../../core/change/change-request.ts";
import type { Deployment } from "../../core/documents/deployment/deployment.ts";
import type { Workload } from "../../core/documents/workload/workload.ts";
import type { Model } from "../oracles/model.ts";
import type { Random } from "../random.ts";

const deployments = ["a", "b", "c"];
export const sites = ["north", "south"];
export const secretName = "key";

/** Uses few tags, so that a workload often returns to inputs that it had before. */
const randomImage = (random: Random, kind: string): string => `registry.invalid/${kind}:${random.between(1, 3)}`;

function randomWorkload(random: Random, port: number): Workload {
  const kind = random.weighted({ service: 12, job: 4, badjob: 1, stubborn: 1, crash: 1, sick: 0.5, missing: 0.5 });
  const workload: Workload = { image: randomImage(random, kind), stopTimeout: "3s" };
  if (kind.endsWith("job")) {
    workload.drain = random.pick(["wait-exit", "wait-success", "stop"] as const);
    workload.restart = workload.drain === "stop" ? random.pick(["no", "on-failure:2"] as const) : "no";
  } else {
    workload.restart = random.pick(["unless-stopped", "unless-stopped", "always", "on-failure", "no"] as const);
    if (random.chance(0.2)) workload.drain = "keep";
    if (kind === "sick" || random.chance(0.15))
      workload.healthcheck = { command: ["check"], interval: "15s", retries: 2 };
    workload.update = random.pick(["pull-first", "pull-first", "stop-first", "delete-first", "hand-over"] as const);
    if (workload.update !== "hand-over" && random.chance(0.3)) workload.ports = [`${port}:80`];
  }
  if (random.chance(0.25)) workload.env = { SITE: "${{ properties.site }}" };
  else if (random.chance(0.15)) workload.env = { KEY: { secret: secretName } };
  return workload;
}

/** Usually makes a small edit to the existing deployment, because the unchanged workloads must then be left alone. */
function randomDeployment(random: Random, name: string, before: Deployment | undefined): Deployment {
  const workloads = structuredClone(before?.workloads ?? {});
  for (const index of [1, 2]) {
    const key = `${name}-${index}`;
    const existing = workloads[key];
    const edit = existing
      ? random.weighted({ keep: 4, image: 3, label: 1, other: 1, drop: 1 })
      : random.weighted({ other: 3, drop: 1 });
    if (edit === "other") workloads[key] = randomWorkload(random, 8000 + 10 * deployments.indexOf(name) + index);
    if (edit === "drop" && index > 1) delete workloads[key];
    if (edit === "label" && existing) existing.labels = { note: random.hex(2) };
    if (edit === "image" && existing) existing.image = existing.image?.replace(/\d$/, String(random.between(1, 3)));
  }
  workloads[`${name}-1`] ??= randomWorkload(random, 8000 + 10 * deployments.indexOf(name));
  const second = workloads[`${name}-2`];
  if (second && !before?.workloads[`${name}-2`] && random.chance(0.3)) second.dependsOn = { [`${name}-1`]: "running" };

  const newSelector = random.chance(0.6) ? { all: true as const } : { where: `site == ${random.pick(sites)}` };
  const selector =
    before && random.chance(0.8) ? (before.where ? { where: before.where } : { all: true as const }) : newSelector;
  const onFailure = random.pick(["pause", "rollback"] as const);
  const rollout = before && random.chance(0.12) ? { rollout: { waves: [1], soak: "10s", onFailure } } : {};
  return { apiVersion: "drover/v1", kind: "Deployment", name, ...selector, ...rollout, workloads };
}

export function randomApply(random: Random, model: Model): ChangeRequest {
  const name = random.pick(deployments);
  return { type: "apply", documents: [randomDeployment(random, name, model.deployments.get(name))] };
}

/** Returns a request that an operator might make next. It may be invalid, which tests the rejection. */
export function randomChangeRequest(random: Random, model: Model, device: string): ChangeRequest {
  const deployment = random.pick(deployments);
  const isDraining = model.devices.get(device)?.isDraining;
  const weights = { apply: 10, remove: 2, move: 2, note: 2, command: 5, secret: 1, rollback: 0.5, rollout: 0.5 };
  switch (random.weighted({ ...weights, drain: isDraining ? 0.3 : 2.5, undrain: isDraining ? 6 : 0.1, retire: 0.2 })) {
    case "apply":
      return randomApply(random, model);
    case "remove":
      return { type: "delete", deployments: [deployment], devices: [] };
    case "move":
      return { type: "set", device, properties: { site: random.pick(sites) } };
    case "note":
      return { type: "set", device, properties: { note: `n${random.hex(2)}` } };
    case "command": {
      const command = random.pick(["stop", "stop", "start", "start", "restart", "pull"] as const);
      return { type: "command", device, workload: `${deployment}-${random.between(1, 2)}`, command };
    }
    case "secret":
      return { type: "set-secret", name: secretName };
    case "rollback":
      return { type: "rollback", deployment };
    case "rollout":
      return { type: "rollout", deployment, action: random.pick(["pause", "resume", "abort"] as const) };
    case "drain":
      return { type: "drain", device, forceAfterMs: random.chance(0.2) ? random.between(1000, 30_000) : undefined };
    case "undrain":
      return { type: "undrain", device };
    case "retire":
      return { type: "delete", deployments: [], devices: [device], forceAfterMs: 60_000 };
  }
}
