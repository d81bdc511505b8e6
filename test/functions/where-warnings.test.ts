import { expect, test } from "vitest";
import { collectFindings } from "../../cli/change/findings.ts";
import { TermChecker, termWarnings } from "../../core/constraint/term-check.ts";
import { deployment, deviceDocument } from "../support/documents.ts";
import { cliFor } from "./cli.ts";
import { makeWorld } from "./world.ts";

const pages = [{ rack: "08", floor: 2, site: 12, fw: "beta" }, undefined, { rack: 9, site: "north", lab: true }];

test.each([
  ["site == north && floor > 1 && lab == false", []],
  ["floor == 1 || !(flor == 2) || flor > 3", ["no device has the property flor"]],
  [
    "rack > 5",
    ['"rack > 5" cannot match some devices, because of the type of rack: on gw-0 it is the text "08" and not a number'],
  ],
  ["floor != ground", [expect.stringMatching(/cannot match any device.*the number 2$/)]],
  ['lab in "yes,no"', [expect.stringContaining("on gw-2 it is the boolean true")]],
  ["fw in 1.2.0", [expect.stringContaining('the text "beta"')]],
])("the warnings for %s take every page into account", (where, expected) => {
  const checks = pages.flatMap((properties, i) => {
    const checker = new TermChecker([where]);
    if (properties) checker.observe(`gw-${i}`, properties);
    return checker.results();
  });
  expect(termWarnings(checks)).toEqual(expected);
});

test("get, match and a plan warn of a property that no device has", async () => {
  const world = await makeWorld();
  const drover = cliFor(world);
  const where = "drover.online == false";
  const warning = "no device has the property drover.online";
  expect((await drover("match", where)).stderr).not.toContain(warning);
  await world.online("gw-1");
  expect((await drover("match", where)).stderr).toContain(warning);
  for (const kind of ["devices", "workloads", "versions", "deployments"]) {
    const { stderr, json } = await drover("get", kind, "--where", where, "-o", "json");
    expect([stderr, json], kind).toEqual([`warning: ${warning}\n`, []]);
  }

  const warningsOf = async (...documents) => {
    const proposal = { type: "apply", documents };
    return collectFindings(proposal, await world.call("query/plan", { proposal })).warnings;
  };
  const selecting = deployment("d", { a: { image: "r.test/a:1" } }, { where: "drover.name == gw-1 || site == north" });
  expect(await warningsOf(selecting)).toEqual(["no device has the property site"]);
  expect(await warningsOf(selecting, deviceDocument("gw-2", { properties: { site: "south" } }))).toEqual([]);
});
