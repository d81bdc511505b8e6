import type { Device, Enrolment } from "../model/device.ts";
import { unknownDevice } from "../model/device.ts";
import type { DeviceDocument } from "../model/documents.ts";
import type { Properties } from "../model/properties.ts";
import { omit, withoutEmpty } from "../records.ts";

export type DeviceEdit = { name: string } & (
  | { type: "declare"; document: DeviceDocument }
  | { type: "set"; properties: Properties }
  | { type: "unset"; keys: string[] }
  | { type: "enroll"; enrolment: Enrolment; properties: Properties; facts: Properties }
  | { type: "retire" }
  | { type: "forget" }
);

/** `before` and `after` are sources; a new deployment lacks one and a deleted one the other. */
export type DeploymentEdit = { name: string; before?: string; after?: string };

/** The devices that a change can affect. */
export type Scope = "all" | string[];

/** An immutable record of one act. */
export type Change = {
  number: number;
  /** Chosen by the caller, so that a repeated request commits once. */
  id: string;
  at: number;
  by: string;
  /** The digest of the catalog's index after this change. */
  index: string;
  deployments: DeploymentEdit[];
  devices: DeviceEdit[];
  scope: Scope;
};

function declare(device: Device, { properties = {}, accepts, env = {} }: DeviceDocument): Device {
  const kept = omit(device.properties, device.declaration?.keys ?? []);
  const declaration = { keys: Object.keys(properties).sort(), ...withoutEmpty({ accepts, env: withoutEmpty(env) }) };
  return { ...device, life: "active", properties: { ...kept, ...properties }, declaration };
}

export function editDevice(device: Device, edit: DeviceEdit): Device {
  switch (edit.type) {
    case "declare":
      return declare(device, edit.document);
    case "set":
      return { ...device, properties: { ...device.properties, ...edit.properties } };
    case "unset":
      return { ...device, properties: omit(device.properties, edit.keys) };
    case "enroll": {
      const properties = { ...edit.properties, ...device.properties };
      return { ...device, life: "active", properties, facts: edit.facts, enrolment: edit.enrolment };
    }
    case "retire":
      return { ...device, life: "retiring" };
    case "forget":
      return unknownDevice(device.name);
  }
}
