import { parseRegistryHost } from "../../core/documents/workload/secrets.ts";

/** To Docker a name without a host is Docker Hub's, where podman would search or ask. */
export function onDockerHub(image: string): string {
  if (image.startsWith("docker.io/") || parseRegistryHost(image) !== "docker.io") return image;
  return `docker.io/${image.includes("/") ? "" : "library/"}${image}`;
}

/** Docker makes a folder that is not there, and podman does not. */
export function hasHostPath(volumes: readonly string[]): true | undefined {
  return volumes.some((volume) => /^\/.*:/.test(volume)) || undefined;
}
