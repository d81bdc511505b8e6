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

/** A secret among a workload's inputs. The version is random, so it says nothing of the value. */
export const SecretUse = z.object({ secret: z.string(), version: z.string() });
export type SecretUse = z.infer<typeof SecretUse>;

/** Among a template's references, and so among the values that a target stores. */
export const secretPrefix = "secret.";

export const RegistryHost = z
  .string()
  .regex(/^[a-z0-9][a-z0-9.-]{0,252}(:\d{1,5})?$/, "must be a host such as ghcr.io");

/** A name without a host is taken for Docker Hub's. */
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

/** In place of a secret's version, for a login that the control plane gets from ECR. */
export const ecrLogin = "ecr";
