import { type Document, isPair, parseAllDocuments, type Tags, visit } from "yaml";
import * as z from "zod";
import { ValidationError } from "../../util/errors.ts";
import { withoutDocumentBoms } from "../../util/text.ts";
import { check, describeProblem } from "../../validation/check.ts";
import { getPodTemplate, type KubeDocument } from "./pod.ts";

const workloadKinds = ["Pod", "Deployment"];
const kinds = [...workloadKinds, "ConfigMap", "Secret", "PersistentVolumeClaim"] as const;

const Word = z.string({
  error: ({ input }) =>
    ["boolean", "number"].includes(typeof input) ? `is read as ${input}; put it in quotes` : undefined,
});

const Containers = z.array(
  z.looseObject({
    name: Word,
    image: Word,
    command: z.array(Word).nullish(),
    args: z.array(Word).nullish(),
    env: z.array(z.looseObject({ name: Word, value: Word.nullish() })).nullish(),
  }),
);
const Template = z.looseObject({
  metadata: z.looseObject({ labels: z.record(z.string(), Word).nullish() }).nullish(),
  spec: z.looseObject({ containers: Containers.min(1, "needs a container"), initContainers: Containers.nullish() }),
});
const Head = z.looseObject({ kind: z.enum(kinds), metadata: z.looseObject({ name: Word }) });
const shapes: Record<string, z.ZodType> = {
  Pod: Template,
  ConfigMap: z.looseObject({ data: z.record(z.string(), Word).nullish() }),
  Deployment: z.looseObject({ spec: z.looseObject({ template: Template }) }),
};

/** Kubernetes reads YAML 1.1, so 0644 is octal. Unlike YAML 1.1, it reads 22:22 and dates as text. */
const withoutTimes = (tags: Tags): Tags =>
  tags.filter((tag) => typeof tag === "string" || !(tag.tag.endsWith(":timestamp") || tag.format === "TIME"));

const wordPlaces = /\/(command|args|env\/value|(labels|data)\/[^/]*)$/;

/**
 * Keeps unquoted values as they are written in fields that must be text. Podman would turn `no` into "false" and `010`
 * into "8".
 */
function keepWords(document: Document): void {
  visit(document, {
    Scalar(role, scalar, ancestors) {
      const keys = ancestors.filter(isPair).map(({ key }) => String(key).replaceAll("/", "-"));
      if (role !== "key" && scalar.value !== null && wordPlaces.test(`/${keys.join("/")}`))
        scalar.value = typeof scalar.value === "string" ? scalar.value : scalar.source;
    },
  });
}

function checked(value: unknown, number: number): KubeDocument {
  const head = check(Head, value);
  const result = head.ok ? check(shapes[head.value.kind] ?? Head, value) : head;
  if (!result.ok) throw new ValidationError(`document ${number}: ${result.problems.map(describeProblem).join("; ")}`);
  return value as KubeDocument;
}

/**
 * Parses a manifest for `podman kube play`. The parsed data is what is hashed, so reformatting the manifest restarts
 * nothing.
 */
export function parseKube(text: string): KubeDocument[] {
  const values = parseAllDocuments(withoutDocumentBoms(text), { version: "1.1", customTags: withoutTimes }).map(
    (document) => {
      if (document.errors[0]) throw new ValidationError(document.errors[0].message.split(":\n")[0]);
      keepWords(document);
      try {
        return JSON.parse(JSON.stringify(document.toJS())) as unknown;
      } catch {
        throw new ValidationError("its aliases loop, or expand too far");
      }
    },
  );
  const documents = values.flatMap((value, i) => (value === null ? [] : checked(value, i + 1)));
  if (!documents.some(getPodTemplate)) throw new ValidationError(`contains no ${workloadKinds.join(" or ")}`);
  return documents;
}
