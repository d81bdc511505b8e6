import { Document } from "../../core/documents/kinds.ts";
import { isRecord } from "../../core/util/records.ts";
import type { Format } from "./format.ts";

export const drover: Format = {
  recognizes: (value) => isRecord(value) && String(value.apiVersion).startsWith("drover"),

  read(locations, { selector, fallback }) {
    for (const location of locations) {
      const { value, keptAsText } = location.source;
      for (const path of keptAsText) {
        location
          .at(...path)
          .warn(
            "is read as text, because a number would lose this spelling; quote it, or write the number in its shortest form",
          );
      }
      let input = value;
      if (isRecord(value) && value.kind === "Deployment") {
        const own = ["where", "devices", "all"].find((key) => key in value);
        if (!own) input = { ...value, ...(selector ?? fallback) };
        else if (selector) location.at(own).warn("overrides --device, --where and --all");
      }
      const document = location.parse(Document, input);
      if (document) location.add(document);
    }
  },
};
