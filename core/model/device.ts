import { own } from "../records.ts";
import type { Drain } from "../target/orders.ts";
import type { Properties, PropertyValue } from "./properties.ts";
import type { Env } from "./workload.ts";

export type Enrolment = {
  certificateId: string;
  /** The name of its IoT thing. It is absent for a device that release 0.1.0 enrolled. */
  thing?: string;
  /** A digest of the device's public key, by which a repeated request is known. */
  key: string;
  at: number;
};

/** What operators and enrolment have said of a device. */
export type Device = {
  name: string;
  /** `retiring`: deleted, but its containers are not yet gone. `gone`: only this record is left. */
  life: "active" | "retiring" | "gone";
  properties: Properties;
  facts: Properties;
  /** From its last Device document, whose `keys` the next one replaces. */
  declaration?: { keys: string[]; accepts?: string; env?: Record<string, Env> };
  enrolment?: Enrolment;
  drain?: Pick<Drain, "force">;
};

export function unknownDevice(name: string): Device {
  return { name, life: "gone", properties: {}, facts: {} };
}

/** All that a constraint or a template sees. */
export function propertiesOf(device: Pick<Device, "name" | "properties" | "facts">): Properties {
  return { ...device.properties, ...device.facts, "drover.name": device.name };
}

export function propertyOf({ name, properties, facts }: Device, key: string): PropertyValue | undefined {
  return key === "drover.name" ? name : (own(facts, key) ?? own(properties, key));
}
