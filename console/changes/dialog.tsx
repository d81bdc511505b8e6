import type { JSX } from "preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import type { ChangeRequest } from "../../core/change/change-request.ts";
import { summarizeNames } from "../../core/util/text.ts";
import { call } from "../api/client.ts";
import { Notice } from "../common/components.tsx";
import type { Confirmation, Intent, Plan } from "../protocol.ts";
import { PlanView } from "./plan.tsx";
import { ChangeProgress } from "./progress.tsx";

type DialogRequest = { title: string; intent: Intent };
type DialogState = { plan?: Plan; answer?: Confirmation; error?: string; isBusy?: boolean };

/**
 * Every change in the console goes through this dialog: it shows the plan, asks for confirmation, then shows progress.
 */
function ChangeDialog({ title, intent, onClose }: DialogRequest & { onClose(): void }): JSX.Element {
  const dialog = useRef<HTMLDialogElement>(null);
  const [{ plan, answer, error, isBusy }, setState] = useState<DialogState>({ isBusy: true });
  const [allowEmpty, setAllowEmpty] = useState(false);
  useLayoutEffect(() => dialog.current?.showModal(), []);
  useEffect(() => {
    call("plan", intent).then(
      (made) => setState({ plan: made }),
      ({ message }) => setState({ error: message }),
    );
  }, []);

  function confirm({ id }: Plan): void {
    setState({ plan, isBusy: true });
    call("confirm", { id, allowEmpty }).then(
      (given) => setState({ plan: given.type === "replanned" ? given.plan : plan, answer: given }),
      ({ message }) => setState({ plan, error: message }),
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
            Nothing was applied, because the fleet changed after the plan was made. Review the updated plan.
          </Notice>
        )}
        {plan && (committed ? <ChangeProgress id={plan.id} {...committed} /> : <PlanView plan={plan} />)}
        {plan && plan.emptied.length > 0 && !committed && (
          <label class="inline">
            <input type="checkbox" checked={allowEmpty} onChange={() => setAllowEmpty(!allowEmpty)} />
            Allow {summarizeNames(plan.emptied)} to no longer match any device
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

export function openChangeDialog(title: string, intent: Intent): void {
  dispatchEvent(new CustomEvent<DialogRequest>("open-change-dialog", { detail: { title, intent } }));
}

/** `title` is the full description of the action, used as the accessible name and as the dialog's heading. */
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
    <button type="button" aria-label={title} onClick={() => openChangeDialog(title, { type: "proposal", proposal })}>
      {label}
    </button>
  );
}

/** Renders the dialog that `openChangeDialog` requests, until it is closed or the user navigates away. */
export function ChangeHost(): JSX.Element | undefined {
  const [request, setRequest] = useState<DialogRequest>();
  useEffect(() => {
    addEventListener("open-change-dialog", (event) => setRequest((event as CustomEvent<DialogRequest>).detail));
    addEventListener("hashchange", () => setRequest(undefined));
  }, []);
  return request && <ChangeDialog {...request} onClose={() => setRequest(undefined)} />;
}
