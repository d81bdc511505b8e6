import { type Catalog, type DeploymentRevision, emptyCatalog } from "../core/catalog/catalog.ts";
import { unknownDevice } from "../core/catalog/device.ts";
import type { Deployment } from "../core/documents/deployment/deployment.ts";
import { applyChange, type DeviceState, toPreparedChange } from "../core/target/apply-change.ts";
import { initialTargetState } from "../core/target/target-state.ts";
import { digestValue } from "../core/util/digest.ts";
import { print, report, timed } from "./measure.ts";

const devices = 100_000;
const deployments = 200;
const regions = ["eu", "us", "ap", "sa"];

/** Two deployments select every device, and the rest select by model, region or site. */
function makeRevision(index: number, tag: number): DeploymentRevision {
  const constraints = [
    `model == m${index % 66} && memory >= 512`,
    `region == ${regions[index % 4]} && (camera == true || model == m${index % 66}) && tier == ${index % 10}`,
    `site in "s${index},s${index + 200},s${index + 400}" && firmware in [1.2.0,2.0.0)`,
  ];
  const selector = index < 2 ? { all: true as const } : { where: constraints[index % 3] };
  const env: Record<string, string> = index % 2 === 0 ? { SITE: "${{ properties.site }}" } : { LEVEL: "info" };
  const workloads = { [`w${index}`]: { image: `registry.example/app${index}:${tag}`, env } };
  const deployment: Deployment = {
    apiVersion: "drover/v1",
    kind: "Deployment",
    name: `d${index}`,
    ...selector,
    workloads,
  };
  return { revisionDigest: digestValue(deployment), deployment };
}

function makeCatalog(tag: number): Catalog {
  return { ...emptyCatalog, revisions: Array.from({ length: deployments }, (_, index) => makeRevision(index, tag)) };
}

function makeDevice(i: number): DeviceState {
  const properties = { site: `s${i % 1000}`, region: regions[i % 4] ?? "", model: `m${i % 66}`, tier: i % 10 };
  const facts = { memory: 256 * (1 + (i % 7)), camera: i % 3 === 0, firmware: `1.${i % 5}.0` };
  const device = { ...unknownDevice(`gw-${i}`), phase: "active", properties: { ...properties, ...facts } } as const;
  return { device, deviceAt: 0, target: initialTargetState, targetAt: 0 };
}

/**
 * Measures `applyChange`, which `reconcile` and `plan` both run, for a change that updates every deployment's image.
 */
export async function computeAndDiff(): Promise<void> {
  const stepTo = (number: number): ReturnType<typeof toPreparedChange> =>
    toPreparedChange({ number, at: 0, devices: [], scope: "all" }, makeCatalog(number));
  const first = stepTo(1);
  const fleet = Array.from({ length: devices }, (_, i) => applyChange(makeDevice(i), first));
  const samples: number[] = [];
  let replaced = 0;
  for (let round = 0; round < 5; round++) {
    const step = stepTo(2 + round);
    replaced = 0;
    samples.push(
      await timed(() => {
        for (const state of fleet)
          replaced += applyChange(state, step).target.workloadChanges.length - state.target.workloadChanges.length;
      }),
    );
  }
  report("100,000 devices, 200 deployments", samples, "ms");
  print("containers to replace", replaced.toLocaleString("en"));
  print("peak memory, with the whole fleet loaded (RSS)", `${Math.round(process.resourceUsage().maxRSS / 1024)} MB`);
}
