import * as z from "zod";
import { type Route, requests } from "../../core/api/schemas.ts";
import { EnrollReply, EnrollRequest, enrollPath } from "../../core/protocol/enrollment.ts";
import { version } from "../../core/util/version.ts";
import { type Schema, TypeSchemas } from "./type-schemas.ts";

const summaries: Record<Route, string> = {
  "query/devices": "List devices",
  "query/workloads": "List the workloads of devices",
  "query/fleet": "List devices with the condition of each workload",
  "query/device": "Describe one device",
  "query/deployments": "List deployments",
  "query/plan": "Say what a proposal would do, and change nothing",
  "query/progress": "Say how far devices are with a change",
  "query/why": "Explain a workload on a device",
  "query/history": "List changes, newest first",
  "query/change": "Give what to watch for an earlier change",
  "query/rollouts": "List rollouts",
  "query/rules": "List drain rules",
  "query/secrets": "List secrets, without their values",
  "query/tokens": "List enrolment tokens",
  "query/logs": "Start, continue or close a stream of a container's output",
  changes: "Commit a proposal",
  resync: "Send devices their targets again, so that each reports",
  tokens: "Make an enrolment token",
  "tokens/revoke": "Revoke an enrolment token",
};

const json = (schema: Schema): object => ({ "application/json": { schema } });
const ref = (name: string): Schema => ({ $ref: `#/components/schemas/${name}` });

function schemaOf(type: z.ZodType): Schema {
  const { $schema: _, ...schema } = z.toJSONSchema(type, { io: "input", unrepresentable: "any" });
  return schema;
}

function operation(id: string, summary: string, request: Schema, reply: Schema): object {
  return {
    operationId: id.replace("/", "-"),
    summary,
    requestBody: { required: true, content: json(request) },
    responses: {
      200: { description: "Done", content: json(reply) },
      default: { $ref: "#/components/responses/Error" },
    },
  };
}

/** Requests come from the schemas that check them, and replies from the types that the handlers are held to. */
export function openApiDocument(): object {
  const types = new TypeSchemas(["core/api/schemas.ts"]);
  const replies = types.exported("core/api/schemas.ts", "Replies").properties as Record<Route, Schema>;
  const paths = Object.entries(summaries).map(([route, summary]) => {
    const request = schemaOf(requests[route as Route]);
    const fields = request.properties as Record<string, Schema>;
    if (fields.proposal) {
      types.components.ChangeRequest = fields.proposal;
      fields.proposal = ref("Proposal");
    }
    return [`/v1/${route}`, { post: operation(route, summary, request, replies[route as Route]) }];
  });
  const enroll = operation("enroll", "Trade a token for a certificate", schemaOf(EnrollRequest), schemaOf(EnrollReply));
  const error = {
    description:
      "400 is refused, 401 and 403 not allowed, 409 overtaken, 413 too large; 429 and 5xx may be tried again",
    content: json({ type: "object", properties: { error: { type: "string" }, message: { type: "string" } } }),
  };
  return {
    openapi: "3.1.0",
    info: { title: "Drover", version },
    security: [{ aws: [] }, { local: [] }],
    paths: { ...Object.fromEntries(paths), [enrollPath]: { post: { ...enroll, security: [] } } },
    components: {
      securitySchemes: {
        aws: {
          type: "apiKey",
          in: "header",
          name: "Authorization",
          description: "AWS Signature Version 4, for execute-api",
        },
        local: { type: "http", scheme: "bearer", description: "The token in the context of drover local" },
      },
      responses: { Error: error },
      schemas: types.components,
    },
  };
}
