import { ECRClient, GetAuthorizationTokenCommand } from "@aws-sdk/client-ecr";
import { LRUCache } from "lru-cache";
import { parseEcrRegion } from "../../core/documents/workload/secrets.ts";
import { clientOptions } from "./client-options.ts";

/** An ECR token is valid for twelve hours, so one that is cached for an hour still leaves eleven for the pull. */
const tokens = new LRUCache<string, string>({
  max: 50,
  ttl: 3_600_000,
  async fetchMethod(region) {
    const { authorizationData } = await new ECRClient({ ...clientOptions, region }).send(
      new GetAuthorizationTokenCommand(),
    );
    const token = authorizationData?.[0]?.authorizationToken;
    return token && Buffer.from(token, "base64").toString();
  },
});

export async function ecrLogin(registry: string): Promise<string | undefined> {
  const region = parseEcrRegion(registry);
  return region && tokens.fetch(region);
}
