import { Document } from "../../core/documents/kinds.ts";
import { isRecord } from "../../core/util/records.ts";
import type { Format } from "./format.ts";

export const drover: Format = {
  recognizes: (value) => isRecord(value) && String(value.apiVersion).startsWith("drover"),

  read(places, { selector, fallback }) {
    for (const place of places) {
      const { value, keptAsText } = place.source;
      for (const path of keptAsText) {
        place
          .at(...path)
          .warn("is read as text, to keep its spelling; quote it, or write the number in its shortest form");
      }
      let input = value;
      if (isRecord(value) && value.kind === "Deployment") {
        const own = ["where", "devices", "all"].find((key) => key in value);
        if (!own) input = { ...value, ...(selector ?? fallback) };
        else if (selector) place.at(own).warn("decides where this runs, and not the command line");
      }
      const document = place.parse(Document, input);
      if (document) place.add(document);
    }
  },
};
