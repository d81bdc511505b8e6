import { check } from "../../core/model/check.ts";
import { Document } from "../../core/model/documents.ts";
import { isRecord } from "../../core/records.ts";
import type { Format } from "./format.ts";

export const drover: Format = {
  recognises: (value) => isRecord(value) && String(value.apiVersion).startsWith("drover"),

  read({ value, keptAsText }, { selector, fallback }) {
    const warnings = keptAsText.map((path) => ({
      path,
      message: "is read as text, to keep its spelling; quote it, or write the number in its shortest form",
    }));
    let input = value;
    if (isRecord(value) && value.kind === "Deployment") {
      const own = ["where", "devices", "all"].find((key) => key in value);
      if (!own) input = { ...value, ...(selector ?? fallback) };
      else if (selector) warnings.push({ path: [own], message: "decides where this runs, and not the command line" });
    }
    const checked = check(Document, input);
    if (checked.ok) return { documents: [{ document: checked.value, path: [] }], problems: [], warnings };
    return { documents: [], problems: checked.problems, warnings };
  },
};
