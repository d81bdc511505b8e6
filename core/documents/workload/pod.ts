export type PodContainer = {
  name: string;
  image: string;
  imagePullPolicy?: string;
  ports?: { hostPort?: number; hostIP?: string; protocol?: string }[];
};

export type PodTemplate = {
  metadata?: { labels?: Record<string, string> | null } | null;
  spec: { containers: PodContainer[]; initContainers?: PodContainer[] | null; restartPolicy?: string };
};

/** One document of a kube manifest, typed only as far as Drover reads it. */
export type KubeDocument = { kind: string; metadata: { name: string }; spec?: unknown };

/** Returns the part of the document that describes a pod, if it has one. */
export function getPodTemplate(document: KubeDocument): PodTemplate | undefined {
  if (document.kind === "Pod") return document as PodTemplate;
  return document.kind === "Deployment" ? (document.spec as { template: PodTemplate }).template : undefined;
}

export function listPodTemplates(documents: readonly KubeDocument[]): PodTemplate[] {
  return documents.flatMap((document) => getPodTemplate(document) ?? []);
}

export function containersOf({ spec }: PodTemplate): PodContainer[] {
  return [...(spec.initContainers ?? []), ...spec.containers];
}
