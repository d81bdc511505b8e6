import { PutItemCommand } from "@aws-sdk/client-dynamodb";
import pLimit from "p-limit";
import type { Replies } from "../../core/api/schemas.ts";
import { deviceTopics, thingName } from "../../core/protocol/topics.ts";
import type { DeviceView } from "../../core/views/device-view.ts";
import { sweep } from "../../functions/sweep/sweep.ts";
import { tableName } from "../../local/emulators/dynamodb.ts";
import { interleaved, print, report, timed } from "../measure.ts";
import { printBill } from "./bill.ts";
import type { Usage } from "./meter.ts";
import { stack } from "./names.ts";
import { Plant } from "./plant.ts";

let tag = 0;

/** Gives one of three workloads a new image. */
function submitChange(plant: Plant, devices?: string[]): Promise<void> {
  const name = devices ? "few" : "all";
  const images = { a: `app:${++tag}`, b: "store:1", c: "relay:1" };
  const entries = Object.entries(images).map(([key, image]) => [
    `${name}-${key}`,
    { image: `registry.example/${image}` },
  ]);
  const document = {
    apiVersion: "drover/v1",
    kind: "Deployment",
    name,
    workloads: Object.fromEntries(entries),
  } as const;
  return plant.submitChange({
    type: "apply",
    documents: [{ ...document, ...(devices ? { devices } : { all: true }) }],
  });
}

/** Until every device that it concerns has acknowledged it. */
async function change(plant: Plant, devices?: string[]): Promise<void> {
  const heard = plant.usage.up + (devices ?? plant.names).length;
  await submitChange(plant, devices);
  await plant.until(() => plant.usage.up >= heard);
}

/** The writes and publishes of a change, through the same clients and queue, with no reads and no logic between them. */
async function bareChange(plant: Plant): Promise<void> {
  const { ingest, usage, names } = plant;
  const body = "x".repeat(500);
  const write = (pk: string, sk: string): Promise<unknown> =>
    plant.client.send(
      new PutItemCommand({ TableName: tableName, Item: { pk: { S: pk }, sk: { S: sk }, body: { S: body } } }),
    );
  plant.ingest = async (event) => {
    for (const pk of ["bare#3", "bare#4"]) await write(pk, event.kind === "report" ? event.topic : "");
  };
  const heard = usage.up + names.length;
  await pLimit(64).map(names, async (name) => {
    for (const pk of ["bare#1", "bare#2"]) await write(pk, name);
    await plant.services.broker.publish(
      deviceTopics(stack, thingName(stack, name)).target,
      JSON.stringify({ type: "echo", body }),
    );
  });
  await plant.until(() => usage.up >= heard);
  plant.ingest = ingest;
}

async function devicesOf(plant: Plant, page?: string): Promise<DeviceView[]> {
  const { items, next } = await plant.ask<Replies["query/devices"]>("query/devices", { page });
  return next ? [...items, ...(await devicesOf(plant, next))] : items;
}

/** Until the control plane has told every device that it is current. */
async function connect(plant: Plant, from = 0, to = plant.names.length): Promise<void> {
  const { services } = plant;
  const { publish } = services.broker;
  const current = new Set<string>();
  services.broker.publish = (topic, payload) => {
    if (payload.includes('"current":true')) current.add(topic);
    return publish(topic, payload);
  };
  await plant.tellDevices({ order: "connect", from, to });
  await plant.until(() => current.size === to - from);
  services.broker.publish = publish;
}

async function reconnect(plant: Plant): Promise<void> {
  const gone = plant.usage.presence + plant.names.length;
  await plant.tellDevices({ order: "drop" });
  await plant.until(() => plant.usage.presence >= gone);
  await connect(plant);
}

function perDevice(usage: Usage, devices: number): string {
  const each = (count: number): string => (count / devices).toFixed(2);
  return `${each(usage.writes)} writes, ${each(usage.reads)} reads, ${each(usage.down)} down, ${each(usage.up)} up`;
}

async function connected(count: number): Promise<Plant> {
  const plant = await Plant.start(count);
  await submitChange(plant);
  for (let from = 0; from < count; from += 50) {
    const to = Math.min(from + 50, count);
    await plant.enroll(plant.names.slice(from, to));
    await connect(plant, from, to);
  }
  return plant;
}

export async function fanOut(): Promise<void> {
  const [small, large] = [await connected(1000), await connected(10_000)];
  const { bare, thousand, tenThousand } = await interleaved(3, {
    bare: () => timed(() => bareChange(large)),
    thousand: () => timed(() => change(small)),
    tenThousand: () => timed(() => change(large)),
  });
  report("bare writes and publishes for 10,000 devices", bare, "ms");
  report("one change to 1,000 devices", thousand, "ms");
  report("one change to 10,000 devices", tenThousand, "ms", { bare, "1,000": thousand });

  const changed = await small.metered(() => change(small));
  print("per changed device, of 1,000", perDevice(changed, 1000));
  const [few, fewOfMany] = [
    await small.metered(() => change(small, ["gw-1"])),
    await large.metered(() => change(large, ["gw-1"])),
  ];
  print("a change to one device of 1,000", `${few.writes} writes, ${few.down} down`);
  print("a change to one device of 10,000", `${fewOfMany.writes} writes, ${fewOfMany.down} down`);

  let stormMs = 0;
  const storm = await large.metered(async () => {
    stormMs = await timed(() => reconnect(large));
  });
  const inSync = (await devicesOf(large)).filter(({ online, inSync }) => online && inSync).length;
  print(
    "10,000 devices reconnecting",
    `${inSync} online and in sync in ${Math.round(stormMs / 1000)} s, ${storm.targets} targets sent`,
  );
  print("per device in that storm", perDevice(storm, 10_000));

  const lone = await connected(10);
  const reconnected = await lone.metered(() => reconnect(lone));
  print("per device that reconnects in peace", perDevice(reconnected, 10));
  const idle = await lone.metered(() => sweep(lone.services));
  printBill({
    sweep: idle,
    changeOfTen: await lone.metered(() => change(lone)),
    changeOfThousand: changed,
    reconnectOfTen: reconnected,
  });
}
