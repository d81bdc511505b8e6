import { expect, test } from "vitest";
import { partitionFiles } from "../../device-agent/podman/seed-files.ts";

test("a file is copied only if the innermost mount around it is a seeded volume", () => {
  const files = Object.fromEntries(
    ["/data/a", "/data/host/b", "/data/inner/c", "/database/d"].map((path) => [path, path]),
  );
  const volumes = ["data:/data/", "/srv:/data/host", "inner:/data/inner", "/anonymous"];
  const { mounted, byVolume } = partitionFiles(files, volumes, ["/data", "/data/host"]);
  expect([...byVolume]).toEqual([["data", { a: "/data/a" }]]);
  expect(Object.keys(mounted)).toEqual(["/data/host/b", "/data/inner/c", "/database/d"]);
});
