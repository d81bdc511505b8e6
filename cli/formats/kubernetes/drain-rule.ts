import * as z from "zod";
import { apiVersion } from "../../../core/documents/document-kind.ts";
import { withoutEmpty } from "../../../core/util/records.ts";
import { type SourceLocation, toDroverName } from "../format.ts";
import { Selector, toTerms } from "./selectors.ts";

const Entries = z
  .array(
    z.strictObject({
      selector: Selector.optional(),
      clusterSelector: Selector.optional(),
      namespaceSelector: Selector.optional(),
    }),
  )
  .optional();

const Rule = z.looseObject({
  metadata: z.looseObject({ name: z.string() }),
  spec: z.strictObject({
    drain: z.strictObject({ behavior: z.enum(["Drain", "Skip", "WaitCompleted"]), order: z.int().optional() }),
    machines: Entries,
    pods: Entries,
  }),
});

const drainPolicies = { Drain: "stop", Skip: "keep", WaitCompleted: "wait-exit" };

/** Joins the entries with OR. An empty list, or an entry with an empty selector, matches everything. */
function toConstraint(entries: z.infer<typeof Entries>, location: SourceLocation): string | undefined {
  const alternatives = (entries ?? []).map(({ selector, ...wider }, i) => {
    for (const [key, ignored] of Object.entries(wider)) {
      if (toTerms(ignored).length > 0)
        location
          .at(i, key)
          .warn("is ignored: Drover has no clusters or namespaces, so this selector does not limit the rule");
    }
    return toTerms(selector).join(" && ");
  });
  return alternatives.includes("") ? undefined : alternatives.join(" || ");
}

/** Converts a Cluster API MachineDrainRule. Its machine selectors are matched against device properties. */
export function readDrainRule(location: SourceLocation): void {
  const rule = location.parse(Rule, location.source.value);
  if (!rule) return;
  const { drain, machines, pods } = rule.spec;
  const chosen = {
    where: toConstraint(machines, location.at("spec", "machines")),
    labels: toConstraint(pods, location.at("spec", "pods")),
  };
  const effect = { drain: drainPolicies[drain.behavior], stopOrder: drain.order };
  location.add(
    withoutEmpty({ apiVersion, kind: "DrainRule", name: toDroverName(rule.metadata.name), ...chosen, ...effect }),
  );
}
