import type { Device, Enrolment } from "../model/device.ts";
import { unknownDevice } from "../model/device.ts";
import type { DeviceDocument } from "../model/documents.ts";
import type { Properties } from "../model/properties.ts";
import { omit, withoutEmpty } from "../records.ts";
import type { RolloutEvent } from "../rollout/rollout.ts";
import type { Command, Drain } from "../target/orders.ts";

/** `diff` is for the history. */
export type DeviceEdit = { name: string; diff?: string[] } & (
  | { type: "declare"; document: DeviceDocument }
  | { type: "set"; properties: Properties }
  | { type: "unset"; keys: string[] }
  | { type: "enroll"; enrolment: Enrolment; properties: Properties; facts: Properties }
  | { type: "command"; workload: string; command: Command }
  | { type: "drain" | "retire"; force?: Drain["force"] }
  | { type: "undrain" }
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
  secret?: { name: string; type: "set" | "delete" };
  rules?: { name: string; type: "set" | "delete" }[];
  rollouts?: RolloutEvent[];
  /** For a step of a rollout: the change that started it, to which what the step moves is put down. */
  origin?: number;
  /** Deployments that a folder has taken for its own. */
  adopted?: string[];
  scope: Scope;
  /** Lock files do not hold off what the change replaces, nor what these deployments and devices are waiting for. */
  force?: { deployments: string[]; devices: string[] };
};

/** A device that was being deleted is wanted after all. */
function revived(device: Device): Device {
  return { ...device, life: "active", drain: device.life === "retiring" ? undefined : device.drain };
}

function declare(device: Device, { properties = {}, accepts, env = {} }: DeviceDocument): Device {
  const kept = omit(device.properties, device.declaration?.keys ?? []);
  const declaration = { keys: Object.keys(properties).sort(), ...withoutEmpty({ accepts, env: withoutEmpty(env) }) };
  return { ...revived(device), properties: { ...kept, ...properties }, declaration };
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
      return { ...revived(device), properties, facts: edit.facts, enrolment: edit.enrolment };
    }
    case "command":
      // It goes to the target, so that it ends with the workload.
      return device;
    case "drain":
    case "retire": {
      const drain = edit.force ? { force: edit.force } : (device.drain ?? {});
      return { ...device, drain, life: edit.type === "retire" ? "retiring" : device.life };
    }
    case "undrain":
      return { ...device, life: "active", drain: undefined };
    case "forget":
      return unknownDevice(device.name);
  }
}
