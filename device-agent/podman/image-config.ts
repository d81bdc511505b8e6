import * as z from "zod";
import { podman } from "./cli.ts";

export type ImageConfig = { user: string; volumes: string[] };

const Config = z.object({ User: z.string().optional(), Volumes: z.record(z.string(), z.unknown()).nullish() });

/** Returns a function that inspects the image at most once, because most containers can be created without that. */
export function imageConfigReader(image: string): () => Promise<ImageConfig> {
  let config: Promise<ImageConfig> | undefined;
  const read = async (): Promise<ImageConfig> => {
    const output = await podman(["image", "inspect", "--format={{json .Config}}", "--", image]);
    const { User = "", Volumes } = Config.parse(JSON.parse(output));
    return { user: User, volumes: Object.keys(Volumes ?? {}) };
  };
  return () => (config ??= read());
}
