import type { JSX } from "preact";
import { useRef, useState } from "preact/hooks";
import type { Properties as Values } from "../../core/constraint/values.ts";
import { own } from "../../core/util/records.ts";
import { factPrefix } from "../../core/validation/names.ts";
import { Card, Table } from "./basics.tsx";
import { ask, ChangeButton } from "./change-dialog.tsx";

export function Properties({ device, values }: { device: string; values: Values }): JSX.Element {
  const [{ key, text }, setDraft] = useState({ key: "", text: "" });
  const valueField = useRef<HTMLInputElement>(null);
  const keys = Object.keys(values).sort();
  const [facts, editable] = [true, false].map((isFact) =>
    keys.filter((name) => name.startsWith(factPrefix) === isFact),
  );

  function edit(name: string): void {
    setDraft({ key: name, text: String(values[name]) });
    valueField.current?.focus();
  }

  function submit(event: Event): void {
    event.preventDefault();
    ask(`Set ${key} on ${device}`, { type: "property", device, key, text, list: Array.isArray(own(values, key)) });
  }

  return (
    <Card title="Properties">
      {editable?.length ? (
        <Table
          columns={["Name", "Value", "Actions"]}
          rows={editable.map((name) => [
            name,
            name,
            <code key="value">{JSON.stringify(values[name])}</code>,
            <div key="actions" class="buttons">
              <button type="button" aria-label={`Edit ${name}`} onClick={() => edit(name)}>
                Edit
              </button>
              <ChangeButton
                label="Remove"
                title={`Remove ${name} from ${device}`}
                proposal={{ type: "unset", device, keys: [name] }}
              />
            </div>,
          ])}
        />
      ) : (
        <p class="quiet">It has none of yours yet.</p>
      )}
      <form class="fields" onSubmit={submit}>
        <label>
          Property
          <input required value={key} onInput={(event) => setDraft({ key: event.currentTarget.value, text })} />
        </label>
        <label>
          Value
          <input
            ref={valueField}
            value={text}
            onInput={(event) => setDraft({ key, text: event.currentTarget.value })}
          />
        </label>
        <button type="submit">Plan</button>
      </form>
      <details>
        <summary>What the device says of itself</summary>
        <code class="diff">{facts?.map((name) => `${name}: ${values[name]}`).join("\n")}</code>
      </details>
    </Card>
  );
}
