import type { FormatName } from "../../core/documents/formats.ts";
import { ankaios } from "./ankaios/reader.ts";
import { balena, compose } from "./compose/reader.ts";
import type { Format } from "./format.ts";
import { horizon } from "./horizon/reader.ts";
import { kubernetes } from "./kubernetes/reader.ts";

/** In the order in which they are asked whether a document is theirs. */
export const foreign: Record<Exclude<FormatName, "drover">, Format> = { kubernetes, compose, balena, ankaios, horizon };
