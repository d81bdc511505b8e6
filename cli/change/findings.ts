import type { Replies } from "../../core/api/schemas.ts";
import type { ChangeRequest } from "../../core/change/change-request.ts";
import type { DevicePlan } from "../../core/plan/device-plan.ts";
import { groupBy } from "../../core/util/records.ts";
import { summarizeNames } from "../../core/util/text.ts";

export type Findings = { warnings: string[]; refusals: string[]; emptied: string[] };

/** One line for each distinct text, with the devices that it is true of. */
function formatCount(reviews: readonly DevicePlan[], pick: (review: DevicePlan) => string[]): string[] {
  const said = reviews.flatMap((review) => pick(review).map((text) => ({ text, device: review.device })));
  return [...groupBy(said, ({ text }) => text)].map(
    ([text, group]) => `${summarizeNames(group.map(({ device }) => device).sort())}: ${text}`,
  );
}

/** What the operator should hear of a plan as a whole. `emptied` are deployments that lose their last device. */
export function collectFindings(proposal: ChangeRequest, plan: Replies["query/plan"]): Findings {
  const warnings = formatCount(plan.items, (review) => review.warnings);
  const emptied: string[] = [];
  const had = new Set(plan.items.flatMap(({ matchedBefore }) => matchedBefore));
  const has = new Set(plan.items.flatMap(({ matchedAfter }) => matchedAfter));

  for (const document of proposal.type === "apply" ? proposal.documents : []) {
    if (document.kind !== "Deployment") continue;
    const { name, devices = [] } = document;
    const matched = new Set(plan.items.flatMap((review) => (review.matchedAfter.includes(name) ? review.device : [])));
    const missed = devices.filter((device) => !matched.has(device));
    const why =
      missed.length > 0 ? `${summarizeNames(missed)}: no such device yet, or it does not accept the deployment` : "";
    if (!has.has(name)) warnings.push(`deployment ${name} matches no device${why && ` (${why})`}`);
    else if (why) warnings.push(`deployment ${name} does not match ${why}`);
    if (had.has(name) && !has.has(name) && plan.deployments.some((edit) => edit.name === name)) emptied.push(name);
  }
  if (proposal.type === "delete") {
    const absent = proposal.deployments.filter((name) => !plan.deployments.some((edit) => edit.name === name));
    warnings.push(...absent.map((name) => `there is no deployment ${name}`));
  }
  if (proposal.type === "unset" && plan.devices.length === 0) {
    warnings.push(`${proposal.device} has no property ${proposal.keys.join(" or ")}`);
  }
  return { warnings, emptied, refusals: formatCount(plan.items, (review) => review.refusals) };
}
