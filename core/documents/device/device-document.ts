import * as z from "zod";
import { ConstraintText, Name, NameKey } from "../../validation/scalars.ts";
import { apiVersion, type DocumentKind } from "../document-kind.ts";
import { AnyProperties, OperatorProperties } from "../properties.ts";
import { Env } from "../workload/workload.ts";

export const DeviceDocument = z.strictObject({
  apiVersion: z.literal(apiVersion),
  kind: z.literal("Device"),
  name: Name,
  properties: OperatorProperties.optional(),
  accepts: ConstraintText.optional(),
  env: z.record(NameKey, Env).optional(),
});
export type DeviceDocument = z.infer<typeof DeviceDocument>;

/** The input of `drover match -f`. Unlike a real Device document, it may set `drover.*` facts. */
export const SampleDevice = DeviceDocument.extend({ properties: AnyProperties.optional() });

/** A Device document edits the device's own record, so this kind has no `collection`. */
export const deviceKind = {
  kind: "Device",
  noun: "device",
  schema: DeviceDocument,
} as const satisfies DocumentKind<DeviceDocument>;
