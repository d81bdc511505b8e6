import * as z from "zod";
import { apiVersion } from "../../../core/documents/document-kind.ts";
import { isRecord, own, withoutEmpty } from "../../../core/util/records.ts";
import { Text } from "../../../core/validation/scalars.ts";
import { type Format, nameFor, type Place, placementFor, type ReadOptions } from "../format.ts";
import { readDrainRule } from "./drain-rule.ts";

const Labelled = z.looseObject({ labels: z.record(z.string(), Text).nullish() });
const Resource = z.looseObject({
  kind: z.string(),
  metadata: Labelled.extend({ name: Text }),
  spec: z
    .looseObject({
      replicas: z.number().optional(),
      template: z.looseObject({ metadata: Labelled.nullish() }).optional(),
    })
    .nullish(),
});

const drainLabel = "cluster.x-k8s.io/drain";
const drains = { skip: "keep", "wait-completed": "wait-exit" };
const supporting = ["ConfigMap", "Secret", "PersistentVolumeClaim"];

const kindOf = ({ source }: Place): string => String(isRecord(source.value) && source.value.kind);

function readPod(place: Place, support: readonly Place[], options: ReadOptions): void {
  const resource = place.parse(Resource, place.source.value);
  const selector = placementFor(place, options);
  if (!resource || !selector) return;
  const name = nameFor(resource.metadata.name);
  const labels = (resource.kind === "Pod" ? resource.metadata : resource.spec?.template?.metadata)?.labels ?? {};
  const drain = own(drains, own(labels, drainLabel) ?? "");
  if (!drain && drainLabel in labels)
    place.at("metadata").warn(`${drainLabel} is neither skip nor wait-completed, so a drain stops the pod`);
  if ((resource.spec?.replicas ?? 1) !== 1)
    place.at("spec", "replicas").warn("podman 5 runs one replica on each device");
  // As it was written: Kubernetes has its own reading of YAML's numbers.
  const kube = [...support, place].map(({ source }) => `${source.text().trimEnd()}\n`).join("---\n");
  place.add({
    apiVersion,
    kind: "Deployment",
    name,
    ...selector,
    workloads: { [name]: withoutEmpty({ kube, drain, labels }) },
  });
}

/** Each Pod or Deployment becomes a `kube` workload, together with the ConfigMaps and the like that were given. */
export const kubernetes: Format = {
  recognizes: (value) => isRecord(value) && "kind" in value && "metadata" in value,

  read(places, options) {
    const support = places.filter((place) => supporting.includes(kindOf(place)));
    const pods = places.filter((place) => ["Pod", "Deployment"].includes(kindOf(place)));
    for (const place of places) {
      const kind = kindOf(place);
      if (pods.includes(place)) readPod(place, support, options);
      else if (kind === "MachineDrainRule") readDrainRule(place);
      else if (pods.length === 0) place.at("kind").refuse(`a ${kind} cannot run by itself: give a Pod or a Deployment`);
      else if (kind === "Secret") place.warn("is stored in the deployment, where every viewer can read it");
      else if (!supporting.includes(kind)) place.at("kind").warn(`is left out: podman has no ${kind}`);
    }
  },
};
