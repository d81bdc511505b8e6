import type { JSX } from "preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import type { ChangeRequest } from "../../core/change/change-request.ts";
import { summarizeNames } from "../../core/util/text.ts";
import { call } from "../api.ts";
import type { Confirmation, Intent, Plan } from "../protocol.ts";
import { Notice } from "./basics.tsx";
import { LandingView } from "./landing.tsx";
import { PlanView } from "./plan.tsx";

type Asking = { title: string; intent: Intent };
type Progress = { plan?: Plan; answer?: Confirmation; error?: string; isBusy?: boolean };

/** The way of every change in the console: its plan, a confirmation, and then its landing. */
function ChangeDialog({ title, intent, onClose }: Asking & { onClose(): void }): JSX.Element {
  const dialog = useRef<HTMLDialogElement>(null);
  const [{ plan, answer, error, isBusy }, setProgress] = useState<Progress>({ isBusy: true });
  const [allowEmpty, setAllowEmpty] = useState(false);
  useLayoutEffect(() => dialog.current?.showModal(), []);
  useEffect(() => {
    call("plan", intent).then(
      (made) => setProgress({ plan: made }),
      ({ message }) => setProgress({ error: message }),
    );
  }, []);

  function confirm({ id }: Plan): void {
    setProgress({ plan, isBusy: true });
    call("confirm", { id, allowEmpty }).then(
      (given) => setProgress({ plan: given.type === "replanned" ? given.plan : plan, answer: given }),
      ({ message }) => setProgress({ plan, error: message }),
    );
  }

  const committed = answer?.type === "committed" && answer;
  const isRefused = plan && (plan.refusals.length > 0 || (plan.emptied.length > 0 && !allowEmpty));
  return (
    <dialog ref={dialog} aria-labelledby="change-title" onClose={onClose}>
      <div class="stack">
        <h2 id="change-title">{title}</h2>
        {isBusy && !plan && <p role="status">Planning…</p>}
        {answer?.type === "replanned" && (
          <Notice kind="warning">
            Nothing was changed: the fleet has moved since that plan. This is the plan now.
          </Notice>
        )}
        {plan && (committed ? <LandingView id={plan.id} {...committed} /> : <PlanView plan={plan} />)}
        {plan && plan.emptied.length > 0 && !committed && (
          <label class="inline">
            <input type="checkbox" checked={allowEmpty} onChange={() => setAllowEmpty(!allowEmpty)} />
            {summarizeNames(plan.emptied)} had devices and would match none, and that is meant
          </label>
        )}
        {error && <Notice kind="error">{error}</Notice>}
        <div class="buttons">
          <button type="button" onClick={() => dialog.current?.close()}>
            {plan && !committed ? "Cancel" : "Close"}
          </button>
          {plan && !committed && (
            <button type="button" class="primary" disabled={isBusy || isRefused} onClick={() => confirm(plan)}>
              Confirm
            </button>
          )}
        </div>
      </div>
    </dialog>
  );
}

export function ask(title: string, intent: Intent): void {
  dispatchEvent(new CustomEvent<Asking>("ask", { detail: { title, intent } }));
}

/** `title` says in full what the button's one word does. */
export function ChangeButton({
  label,
  title,
  proposal,
}: {
  label: string;
  title: string;
  proposal: ChangeRequest;
}): JSX.Element {
  return (
    <button type="button" aria-label={title} onClick={() => ask(title, { type: "proposal", proposal })}>
      {label}
    </button>
  );
}

/** Shows whatever `ask` is called with, until it is closed or one of its links is followed. */
export function ChangeHost(): JSX.Element | undefined {
  const [asking, setAsking] = useState<Asking>();
  useEffect(() => {
    addEventListener("ask", (event) => setAsking((event as CustomEvent<Asking>).detail));
    addEventListener("hashchange", () => setAsking(undefined));
  }, []);
  return asking && <ChangeDialog {...asking} onClose={() => setAsking(undefined)} />;
}
