import * as z from "zod";
import { apiVersion } from "../../../core/documents/document-kind.ts";
import { withoutEmpty } from "../../../core/util/records.ts";
import { Text } from "../../../core/validation/scalars.ts";
import { type SourceLocation, toDroverName } from "../format.ts";

const Requirement = z.strictObject({
  key: z.string(),
  operator: z.enum(["In", "NotIn", "Exists", "DoesNotExist"]),
  values: z.array(Text).optional(),
});
const Selector = z.strictObject({
  matchLabels: z.record(z.string(), Text).optional(),
  matchExpressions: z.array(Requirement).optional(),
});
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

function toTerms({ matchLabels = {}, matchExpressions = [] }: z.infer<typeof Selector> = {}): string[] {
  const equal = Object.entries(matchLabels).map(([key, value]) => `${key} == ${JSON.stringify(value)}`);
  const others = matchExpressions.map(({ key, operator, values = [] }) => {
    // Every comparison with a missing key is false, so one of these two is true exactly if it exists.
    const test = operator.endsWith("In")
      ? `${key} in ${JSON.stringify(values.join(","))}`
      : `${key} == 0 || ${key} != 0`;
    return operator === "In" || operator === "Exists" ? `(${test})` : `!(${test})`;
  });
  return [...equal, ...others];
}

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
