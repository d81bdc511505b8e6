import { parseRegistryHost } from "../../core/documents/workload/secrets.ts";

/** Qualifies a short image name with Docker Hub, as Docker does. Podman would search its registries or prompt. */
export function qualifyImage(image: string): string {
  if (image.startsWith("docker.io/") || parseRegistryHost(image) !== "docker.io") return image;
  return `docker.io/${image.includes("/") ? "" : "library/"}${image}`;
}

/** Docker creates a missing bind mount source and podman does not, so such workloads need `createHostPaths`. */
export function hasHostPath(volumes: readonly string[]): true | undefined {
  return volumes.some((volume) => /^\/.*:/.test(volume)) || undefined;
}
