import { randomUUID } from "node:crypto";
import { LRUCache } from "lru-cache";
import type { Confirmation, Intent, Plan, WaitProgress } from "../../console/protocol.ts";
import type { ChangeRequest } from "../../core/change/change-request.ts";
import { digestValue } from "../../core/util/digest.ts";
import { ConflictError, ValidationError } from "../../core/util/errors.ts";
import { retry } from "../../core/util/retry.ts";
import { summarizeNames } from "../../core/util/text.ts";
import { collectFindings } from "../change/findings.ts";
import type { Client } from "../client/client.ts";
import type { Transport } from "../client/transport.ts";
import { groupEffects, summarizePlan } from "../output/plan-output.ts";
import { toChangeRequest } from "./intent.ts";
import { Wait } from "./wait.ts";

type Asked = { proposal: ChangeRequest; warnings: string[] };

/** `effect` is a digest of all that the plan would do. */
type Held = { asked: Asked; plan: Plan; head: number; effect: string; confirmation?: Promise<Confirmation> };

const mostReplans = 5;

/** Keeps each plan that the page shows, so that the page confirms a plan and never sends a change. */
export class Changes {
  readonly #plans = new LRUCache<string, Held>({ max: 20 });
  readonly #waits = new LRUCache<string, Wait>({ max: 20 });

  constructor(
    private readonly client: Client,
    private readonly transport: Transport,
    private readonly moved: () => void,
  ) {}

  async plan(intent: Intent): Promise<Plan> {
    return this.#offer(await this.#make(await toChangeRequest(intent)));
  }

  /** A second confirmation of one plan gets the answer of the first. */
  confirm(id: string, allowEmpty: boolean): Promise<Confirmation> {
    const shown = this.#plans.get(id);
    if (!shown) throw new ValidationError("this plan is no longer held; make it again");
    const { refusals, emptied } = shown.plan;
    if (refusals.length > 0) throw new ValidationError(refusals.join("\n"));
    if (emptied.length > 0 && !allowEmpty)
      throw new ValidationError(`${summarizeNames(emptied)} had devices and would match none`);
    shown.confirmation ??= this.#commit(shown).catch((error) => {
      shown.confirmation = undefined;
      throw error;
    });
    return shown.confirmation;
  }

  landing(id: string): WaitProgress {
    const wait = this.#waits.get(id);
    if (!wait) throw new ValidationError("this change is no longer followed");
    return wait.look();
  }

  #offer(held: Held): Plan {
    this.#plans.set(held.plan.id, held);
    return held.plan;
  }

  async #make(asked: Asked): Promise<Held> {
    const reply = await this.client.all("query/plan", { proposal: asked.proposal });
    const { actions, documents } = summarizePlan(reply);
    const { warnings, refusals, emptied } = collectFindings(asked.proposal, reply);
    const plan: Plan = {
      id: randomUUID(),
      documents,
      effects: groupEffects(actions),
      stops: reply.items.flatMap(({ device, stops }) => stops.map((workload) => `${device}/${workload}`)).sort(),
      staged: reply.staged,
      warnings: [...asked.warnings, ...warnings],
      refusals,
      emptied,
    };
    const effect = digestValue([
      actions,
      documents,
      reply.deployments,
      reply.staged,
      warnings.toSorted(),
      refusals,
      emptied,
    ]);
    return { asked, plan, head: reply.head, effect };
  }

  /** Plans again, and commits onto exactly that catalog if the effect is still the one that was shown. */
  #commit(shown: Held): Promise<Confirmation> {
    const { id, stops } = shown.plan;
    const planAndCommit = async (): Promise<Confirmation> => {
      const fresh = await this.#make(shown.asked);
      // As with --max-restarts, fewer may stop: a container in a crash loop is up for one plan and down for the next.
      if (fresh.effect !== shown.effect || fresh.plan.stops.length > stops.length)
        return { type: "replanned", plan: this.#offer(fresh) };
      const { proposal } = shown.asked;
      const committed = await this.client.call("changes", { proposal, id, after: fresh.head, exactly: true });
      this.#waits.set(id, new Wait(this.transport, committed, this.moved));
      this.moved();
      return { type: "committed", change: committed.watch.change, stored: committed.watch.stored };
    };
    const retryIf = (error: Error): boolean => error instanceof ConflictError;
    return retry(planAndCommit, { attempts: mostReplans, minDelayMs: 10, maxDelayMs: 200, retryIf });
  }
}
