/** Records what Device documents changed on a device, so that a rollout can withhold that and a rollback can undo it. */

import * as z from "zod";
import { PropertyValue } from "../constraint/values.ts";
import { sameValue } from "../util/digest.ts";
import { describeFieldChange, fieldChanges } from "../util/field-changes.ts";
import { mapValues, own } from "../util/records.ts";
import { Device } from "./device.ts";

/** Each pair is the value before and after. Null stands for no value. */
const pair = <T extends z.ZodType>(value: T) => z.tuple([value.nullable(), value.nullable()]);

export const DeviceDelta = z.object({
  properties: z.record(z.string(), pair(PropertyValue)),
  declaration: pair(Device.shape.declaration.unwrap()),
});
export type DeviceDelta = z.infer<typeof DeviceDelta>;

export function deviceDelta(before: Device, after: Device): DeviceDelta {
  const properties: DeviceDelta["properties"] = {};
  for (const key of Object.keys({ ...before.properties, ...after.properties })) {
    const [old, next] = [own(before.properties, key) ?? null, own(after.properties, key) ?? null];
    if (!sameValue(old, next)) properties[key] = [old, next];
  }
  return { properties, declaration: [before.declaration ?? null, after.declaration ?? null] };
}

/** Returns one delta with the effect of both. */
export function composeDeltas(first: DeviceDelta, second: DeviceDelta): DeviceDelta {
  const chain = <T>(a: [T, T] | undefined, b: [T, T]): [T, T] => (a && sameValue(a[1], b[0]) ? [a[0], b[1]] : b);
  const chained = mapValues(second.properties, (values, key) => chain(own(first.properties, key), values));
  return { properties: { ...first.properties, ...chained }, declaration: chain(first.declaration, second.declaration) };
}

/** A value that has been set again since, as by `drover set`, is left as it is. */
export function undoDelta(device: Device, delta: DeviceDelta): Device {
  const properties = new Map(Object.entries(device.properties));
  for (const [key, [before, after]] of Object.entries(delta.properties)) {
    if (!sameValue(properties.get(key) ?? null, after)) continue;
    if (before === null) properties.delete(key);
    else properties.set(key, before);
  }
  const [before, after] = delta.declaration;
  const declaration = sameValue(device.declaration ?? null, after) ? (before ?? undefined) : device.declaration;
  return { ...device, properties: Object.fromEntries(properties), declaration };
}

export function describeUndo({ properties }: DeviceDelta): string[] {
  const side = (index: 0 | 1): unknown => ({ properties: mapValues(properties, (pair) => pair[index] ?? undefined) });
  return fieldChanges(side(1), side(0)).map(describeFieldChange);
}
