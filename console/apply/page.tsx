import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { formatNames } from "../../core/documents/formats.ts";
import { openChangeDialog } from "../changes/dialog.tsx";
import { Notice } from "../common/components.tsx";
import type { ApplyOptions, Upload } from "../protocol.ts";
import { droppedFiles, toUpload, toUploads } from "./uploads.ts";

/** Fields are labeled with the flags of `drover apply`, because error messages refer to those flags. */
const flags = {
  device: ["--device", "gw-1 gw-2"],
  where: ["--where", "site == north"],
  name: ["--name", "the deployment's name"],
  imagePrefix: ["--image-prefix", "registry.example/team"],
  image: ["--image", "SERVICE=IMAGE"],
  secret: ["--secret", "VAR=NAME"],
  profile: ["--profile", "a Compose profile"],
};

function readOptions(form: FormData): ApplyOptions {
  const text = (name: string): string | undefined => String(form.get(name) ?? "").trim() || undefined;
  const words = (name: string): string[] | undefined => text(name)?.split(/[\s,]+/);
  return {
    ...{ device: words("device"), image: words("image"), secret: words("secret"), profile: words("profile") },
    ...{ where: text("where"), name: text("name"), imagePrefix: text("imagePrefix") },
    ...{ all: form.has("all"), retry: form.has("retry"), format: text("format") as ApplyOptions["format"] },
  };
}

export function ApplyPage(): JSX.Element {
  const [files, setFiles] = useState<Upload[]>([]);
  const [text, setText] = useState("");
  const [error, setError] = useState<string>();

  function add(found: Parameters<typeof toUploads>[0] | ReturnType<typeof droppedFiles>): void {
    setError(undefined);
    Promise.resolve(found)
      .then(toUploads)
      .then((added) =>
        setFiles((old) => [...old.filter(({ path }) => !added.some((own) => own.path === path)), ...added]),
      )
      .catch(({ message }) => setError(message));
  }

  function drop(event: DragEvent): void {
    if (!event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault();
    if (event.type === "drop") add(droppedFiles(event.dataTransfer));
  }

  async function submit(event: Event): Promise<void> {
    event.preventDefault();
    const options = readOptions(new FormData(event.currentTarget as HTMLFormElement));
    const pasted = text.trim() ? [await toUpload("pasted", new Blob([text]), true)] : [];
    openChangeDialog("Apply", { type: "files", files: [...files, ...pasted], options });
  }

  const toggle = (file: Upload): void =>
    setFiles(files.map((own) => (own === file ? { ...own, document: !own.document } : own)));
  return (
    <form class="card" aria-label="Files to apply" onSubmit={submit} onDragOver={drop} onDrop={drop}>
      <label>
        Paste a Drover, Ankaios, Open Horizon, Compose, balena or Kubernetes file, or drop files or a folder here
        <textarea
          class="code"
          rows={14}
          spellcheck={false}
          value={text}
          onInput={(event) => setText(event.currentTarget.value)}
        />
      </label>
      <label>
        Or choose files
        <input
          type="file"
          multiple
          onChange={({ currentTarget }) => add([...(currentTarget.files ?? [])].map((file) => [file.name, file]))}
        />
      </label>
      {error && <Notice kind="error">{error}</Notice>}
      {files.length > 0 && (
        <fieldset>
          <legend>
            Checked files are applied. Unchecked files, such as .env, are read only if a checked file needs them.
          </legend>
          {files.map((file) => (
            <label key={file.path} class="inline">
              <input type="checkbox" checked={file.document} onChange={() => toggle(file)} /> <code>{file.path}</code>
            </label>
          ))}
          <button type="button" onClick={() => setFiles([])}>
            Remove all
          </button>
        </fieldset>
      )}
      <fieldset>
        <legend>Options for files in other formats, which may not specify their devices</legend>
        <div class="fields">
          {Object.entries(flags).map(([name, [flag, hint]]) => (
            <label key={name}>
              {flag}
              <input name={name} placeholder={hint} spellcheck={false} autocapitalize="off" />
            </label>
          ))}
          <label>
            --format
            <select name="format">
              <option value="">auto-detect</option>
              {formatNames.map((format) => (
                <option key={format}>{format}</option>
              ))}
            </select>
          </label>
        </div>
        <label class="inline">
          <input type="checkbox" name="all" /> --all: on every device
        </label>
      </fieldset>
      <label class="inline">
        <input type="checkbox" name="retry" /> --retry: allow a revision that was rolled back
      </label>
      <div class="buttons">
        <button type="submit" class="primary" disabled={!text.trim() && files.length === 0}>
          Plan
        </button>
      </div>
    </form>
  );
}
