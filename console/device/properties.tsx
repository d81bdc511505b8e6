import type { JSX } from "preact";
import { useRef, useState } from "preact/hooks";
import type { Properties as Values } from "../../core/constraint/values.ts";
import { own } from "../../core/util/records.ts";
import { factPrefix } from "../../core/validation/names.ts";
import { ChangeButton, openChangeDialog } from "../changes/dialog.tsx";
import { Card, Table } from "../common/components.tsx";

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
    openChangeDialog(`Set ${key} on ${device}`, {
      type: "property",
      device,
      key,
      text,
      list: Array.isArray(own(values, key)),
    });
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
        <p class="quiet">No properties have been set.</p>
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
        <summary>Properties reported by the device</summary>
        <code class="diff">{facts?.map((name) => `${name}: ${values[name]}`).join("\n")}</code>
      </details>
    </Card>
  );
}
