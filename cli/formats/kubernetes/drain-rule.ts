import * as z from "zod";
import { apiVersion } from "../../../core/documents/document-kind.ts";
import { withoutEmpty } from "../../../core/util/records.ts";
import { Text } from "../../../core/validation/scalars.ts";
import { nameFor, type Place } from "../format.ts";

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

const behaviours = { Drain: "stop", Skip: "keep", WaitCompleted: "wait-exit" };

function termsOf({ matchLabels = {}, matchExpressions = [] }: z.infer<typeof Selector> = {}): string[] {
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

/** Entries are alternatives, and none, or an empty one, stands for all. */
function constraintOf(entries: z.infer<typeof Entries>, place: Place): string | undefined {
  const alternatives = (entries ?? []).map(({ selector, ...wider }, i) => {
    for (const [key, ignored] of Object.entries(wider)) {
      if (termsOf(ignored).length > 0)
        place.at(i, key).warn("is ignored: there are no clusters or namespaces, so the rule applies in all");
    }
    return termsOf(selector).join(" && ");
  });
  return alternatives.includes("") ? undefined : alternatives.join(" || ");
}

/** Cluster API's MachineDrainRule. A machine's labels are a device's properties. */
export function readDrainRule(place: Place): void {
  const rule = place.parse(Rule, place.source.value);
  if (!rule) return;
  const { drain, machines, pods } = rule.spec;
  const chosen = {
    where: constraintOf(machines, place.at("spec", "machines")),
    labels: constraintOf(pods, place.at("spec", "pods")),
  };
  const effect = { drain: behaviours[drain.behavior], stopOrder: drain.order };
  place.add(withoutEmpty({ apiVersion, kind: "DrainRule", name: nameFor(rule.metadata.name), ...chosen, ...effect }));
}
