import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import * as z from "zod";
import { openApiDocument } from "../../scripts/openapi/document.ts";
import { deployment } from "../support/documents.ts";
import { makeWorld } from "./world.ts";

const text = readFileSync("docs/openapi.json", "utf8");

test('docs/openapi.json is what "npm run openapi" would write', () => {
  expect(JSON.parse(text)).toEqual(JSON.parse(JSON.stringify(openApiDocument())));
});

test("real requests and replies fit it", async () => {
  const { paths, components } = JSON.parse(text.replaceAll("#/components/schemas/", "#/$defs/"));
  const schemaOf = ({ content }) =>
    z.fromJSONSchema({ ...content["application/json"].schema, $defs: components.schemas });
  const world = await makeWorld();
  await world.simulate(["gw-1"]);
  const proposal = {
    type: "apply",
    documents: [deployment("d", { app: { image: "r.test/app:1" } }, { where: "a == 1 || drover.name == gw-1" })],
  };
  async function check(route, request = {}) {
    const { requestBody, responses } = paths[`/v1/${route}`].post;
    const reply = await world.call(route, schemaOf(requestBody).parse(request));
    expect(schemaOf(responses[200]).safeParse(reply).error, route).toBeUndefined();
    expect(schemaOf(responses[200]).safeParse({}).success, route).toBe(false);
    return reply;
  }
  await check("query/plan", { proposal });
  const { watch } = await check("changes", { proposal, id: "12345678", after: 0 });
  await world.converge();
  await check("query/progress", { watch, settleMs: 0 });
  await check("query/device", { name: "gw-1" });
  await check("query/why", { device: "gw-1", workload: "app" });
  for (const kind of ["devices", "workloads", "fleet", "deployments", "history", "tokens"])
    await check(`query/${kind}`);
});
