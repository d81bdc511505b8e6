import { readdirSync, readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { stringify } from "yaml";
import { corpus, shared } from "../support/shared.ts";
import { read, readPath } from "./files.ts";

const env = {
  SERVICE_NAME: "svc",
  SERVICE_VERSION: "1.0.0",
  HZN_ORG_ID: "org",
  DOCKER_IMAGE_BASE: "us/image",
  DOCKER_IMAGE_VERSION: "1",
  SERVICE_CONTAINER: "us/image:1",
};
const options = { env, device: ["gw-1"], imagePrefix: "ghcr.io/us" };

const refused = {
  "ankaios/v0.1-r0.6.0-manifest-with-workload-files.yaml": /podman-kube does not support files/,
  "ankaios/v1-main-manifest-with-workload-files.yaml": /podman-kube does not support files/,
  "compose/nginx-golang-postgres.yml": /nginx\.conf does not exist/,
  "horizon/cpu2evtstreams": /definition of ibm\.cpu for amd64 is missing/,
  "horizon/nginx-operator": /cluster deployment/,
};

const paths = ["ankaios", "compose", "horizon"].flatMap((format) =>
  shared ? readdirSync(corpus(format)).map((name) => `${format}/${name}`) : format,
);

describe.skipIf(!shared)("other projects' files", () => {
  test.each(paths)(
    "%s converts to documents that read back the same, or is refused for a true reason",
    async (path) => {
      const { documents, refusal } = await readPath(corpus(path), options);
      if (refused[path]) return expect(refusal).toMatch(refused[path]);
      expect(refusal).toBeUndefined();
      if (documents.length === 0) return expect(readFileSync(corpus(path), "utf8")).not.toMatch(/^ +runtime:/m);
      expect(await read(documents.map((one) => stringify(one)).join("---\n"))).toEqual({ documents, warnings: [] });
    },
  );
});
