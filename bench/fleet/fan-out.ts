import { PutItemCommand } from "@aws-sdk/client-dynamodb";
import pLimit from "p-limit";
import { deviceTopics, thingName } from "../../core/protocol/topics.ts";
import type { DeviceView } from "../../core/views/device-view.ts";
import type { Replies } from "../../functions/api/routes.ts";
import { tableName } from "../../local/emulators/dynamodb.ts";
import { interleaved, print, report, timed } from "../measure.ts";
import { noUsage, type Usage } from "./meter.ts";
import { stack } from "./names.ts";
import { Testbed } from "./testbed.ts";

let tag = 0;

/** Updates the image of one of three workloads. */
function submitChange(testbed: Testbed, devices?: string[]): Promise<void> {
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
  return testbed.submitChange({
    type: "apply",
    documents: [{ ...document, ...(devices ? { devices } : { all: true }) }],
  });
}

/** Commits a change, and waits until every affected device has acknowledged it. */
async function change(testbed: Testbed, devices?: string[]): Promise<void> {
  const expectedReports = testbed.usage.up + (devices ?? testbed.names).length;
  await submitChange(testbed, devices);
  await testbed.until(() => testbed.usage.up >= expectedReports);
}

/** The baseline: the writes and publishes of a change, through the same clients and queue, without reads or logic. */
async function bareChange(testbed: Testbed): Promise<void> {
  const { ingest, usage, names } = testbed;
  const body = "x".repeat(500);
  const write = (pk: string, sk: string): Promise<unknown> =>
    testbed.client.send(
      new PutItemCommand({ TableName: tableName, Item: { pk: { S: pk }, sk: { S: sk }, body: { S: body } } }),
    );
  testbed.ingest = async (event) => {
    for (const pk of ["bare#3", "bare#4"]) await write(pk, event.kind === "report" ? event.topic : "");
  };
  const expectedReports = usage.up + names.length;
  await pLimit(64).map(names, async (name) => {
    for (const pk of ["bare#1", "bare#2"]) await write(pk, name);
    await testbed.services.broker.publish(
      deviceTopics(stack, thingName(stack, name)).target,
      JSON.stringify({ type: "echo", body }),
    );
  });
  await testbed.until(() => usage.up >= expectedReports);
  testbed.ingest = ingest;
}

async function listAllDevices(testbed: Testbed, page?: string): Promise<DeviceView[]> {
  const { items, next } = await testbed.request<Replies["query/devices"]>("query/devices", { page });
  return next ? [...items, ...(await listAllDevices(testbed, next))] : items;
}

/** Connects devices, and waits until the control plane has told each that it is up to date. */
async function connect(testbed: Testbed, from = 0, to = testbed.names.length): Promise<void> {
  const { services } = testbed;
  const { publish } = services.broker;
  const current = new Set<string>();
  services.broker.publish = (topic, payload) => {
    if (payload.includes('"current":true')) current.add(topic);
    return publish(topic, payload);
  };
  await testbed.tellDevices({ action: "connect", from, to });
  await testbed.until(() => current.size === to - from);
  services.broker.publish = publish;
}

async function reconnect(testbed: Testbed): Promise<void> {
  const gone = testbed.usage.presence + testbed.names.length;
  await testbed.tellDevices({ action: "drop" });
  await testbed.until(() => testbed.usage.presence >= gone);
  await connect(testbed);
}

function perDevice(usage: Usage, devices: number): string {
  const each = (count: number): string => (count / devices).toFixed(2);
  return `${each(usage.writes)} writes, ${each(usage.reads)} reads, ${each(usage.down)} down, ${each(usage.up)} up`;
}

async function connected(count: number): Promise<Testbed> {
  const testbed = await Testbed.start(count);
  await submitChange(testbed);
  for (let from = 0; from < count; from += 50) {
    const to = Math.min(from + 50, count);
    await testbed.enroll(testbed.names.slice(from, to));
    await connect(testbed, from, to);
  }
  return testbed;
}

export async function fanOut(): Promise<void> {
  const [small, large] = [await connected(1000), await connected(10_000)];
  const changedOfMany = { ...noUsage };
  const { bare, thousand, tenThousand } = await interleaved(3, {
    bare: () => timed(() => bareChange(large)),
    thousand: () => timed(() => change(small)),
    tenThousand: () => timed(async () => Object.assign(changedOfMany, await large.metered(() => change(large)))),
  });
  report("bare writes and publishes for 10,000 devices", bare, "ms");
  report("one change to 1,000 devices", thousand, "ms");
  report("one change to 10,000 devices", tenThousand, "ms", { bare, "1,000": thousand });

  const changed = await small.metered(() => change(small));
  print("per changed device, of 1,000", perDevice(changed, 1000));
  print("per changed device, of 10,000", perDevice(changedOfMany, 10_000));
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
  const inSync = (await listAllDevices(large)).filter(({ online, inSync }) => online && inSync).length;
  print(
    "10,000 devices reconnecting",
    `${inSync} online and in sync in ${Math.round(stormMs / 1000)} s, ${storm.targets} targets sent`,
  );
  print("per device in that storm", perDevice(storm, 10_000));

  const tiny = await connected(10);
  const reconnected = await tiny.metered(() => reconnect(tiny));
  print("per device that reconnects under no load", perDevice(reconnected, 10));
}
