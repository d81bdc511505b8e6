import * as z from "zod";
import type { Intent as Requested } from "../../console/protocol.ts";
import { ChangeRequest } from "../../core/change/change-request.ts";
import { formatNames } from "../../core/documents/formats.ts";
import { OperatorKey, propertyFromText } from "../../core/documents/properties.ts";
import { Name } from "../../core/validation/scalars.ts";
import { checkRenames } from "../change/renames.ts";
import type { Client } from "../client/client.ts";
import { readUploads } from "./uploads.ts";

const offered: readonly ChangeRequest["type"][] = ["unset", "command", "drain", "undrain", "rollback", "rollout"];
const texts = z.array(z.string());

const ApplyOptions = z
  .strictObject({
    format: z.enum(formatNames),
    device: texts,
    where: z.string(),
    all: z.boolean(),
    name: z.string(),
    project: z.string(),
    profile: texts,
    image: texts,
    imagePrefix: z.string(),
    secret: texts,
    retry: z.boolean(),
  })
  .partial();

export const Intent: z.ZodType<Requested> = z.discriminatedUnion("type", [
  z.strictObject({
    type: z.literal("proposal"),
    proposal: ChangeRequest.refine(({ type }) => offered.includes(type), "is not something that the console does"),
  }),
  z.strictObject({ type: z.literal("property"), device: Name, key: OperatorKey, text: z.string(), list: z.boolean() }),
  z.strictObject({
    type: z.literal("files"),
    files: z.array(z.strictObject({ path: z.string().min(1), data: z.base64(), document: z.boolean() })).max(2000),
    options: ApplyOptions,
  }),
]);

/** `warnings` come from reading the uploaded files. */
export async function toChangeRequest(
  intent: Requested,
  client: Client,
): Promise<{ proposal: ChangeRequest; warnings: string[] }> {
  switch (intent.type) {
    case "proposal":
      return { proposal: intent.proposal, warnings: [] };
    case "property": {
      const { device, key, text, list } = intent;
      const value = list ? text.split(",").flatMap((item) => item.trim() || []) : propertyFromText(text);
      return { proposal: { type: "set", device, properties: { [key]: value } }, warnings: [] };
    }
    case "files": {
      const { documents, warnings, renames } = await readUploads(intent.files, intent.options);
      await checkRenames(client, renames);
      return { proposal: { type: "apply", documents, retry: intent.options.retry }, warnings };
    }
  }
}
