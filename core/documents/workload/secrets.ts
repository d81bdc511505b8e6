import * as z from "zod";

/** The catalog's entry for a secret, without its value. With `registry`, the secret is the login for that host. */
export const SecretEntry = z.object({
  version: z.string(),
  at: z.number(),
  by: z.string(),
  registry: z.string().optional(),
});
export type SecretEntry = z.infer<typeof SecretEntry>;
export type Secrets = Readonly<Record<string, SecretEntry>>;

/** A reference to one version of a secret. Versions are random, so they reveal nothing about the value. */
export const SecretUse = z.object({ secret: z.string(), version: z.string() });
export type SecretUse = z.infer<typeof SecretUse>;

/** A secret's version is looked up like a template reference, under this prefix, and so is stored with the target. */
export const secretPrefix = "secret.";

export const RegistryHost = z
  .string()
  .regex(/^[a-z0-9][a-z0-9.-]{0,252}(:\d{1,5})?$/, "must be a host such as ghcr.io");

/** An image name without a host refers to Docker Hub. */
export function parseRegistryHost(image: string): string {
  const [first = "", ...rest] = image.split("/");
  return rest.length > 0 && (/[.:]/.test(first) || first === "localhost") ? first.toLowerCase() : "docker.io";
}

/** ECR's IPv4 and dual-stack hosts, each also for FIPS and for China. */
const ecrHosts = [
  /^\d{12}\.dkr\.ecr(?:-fips)?\.([a-z0-9-]+)\.amazonaws\.com(?:\.cn)?$/,
  /^\d{12}\.dkr-ecr(?:-fips)?\.([a-z0-9-]+)\.on\.(?:aws|amazonwebservices\.com\.cn)$/,
];

export function parseEcrRegion(host: string): string | undefined {
  return ecrHosts.map((pattern) => pattern.exec(host)?.[1]).find(Boolean);
}

/** Stands in for a secret's version when the control plane gets the login from ECR. */
export const ecrLogin = "ecr";
