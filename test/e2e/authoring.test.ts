import { join } from "node:path";
import { expect } from "vitest";
import { stringify } from "yaml";
import { folderWith } from "../cli/files.ts";
import { deployment, deviceDocument } from "../support/documents.ts";
import { slowTest } from "../support/tiers.ts";
import { service, startFleet } from "./support/fleet.ts";

slowTest("Quadlet units run, share a folder, and keep their data through an update", async () => {
  const fleet = await startFleet();
  const apply = (version) => {
    const folder = folderWith({
      "writer.container": `[Container]\nImage=docker.io/test/app:${version}\nVolume=./shared:/shared\nVolume=data.volume:/data`,
      "reader.container":
        "[Unit]\nAfter=writer.service\n[Container]\nImage=docker.io/test/app:1\nVolume=./shared:/shared:ro",
      "data.volume": "[Volume]",
      "shared/seed": "seed ",
    });
    return fleet.ok("apply", "-f", folder, "--name", "q", "--all", "--settle", "0s");
  };
  await apply(1);
  await fleet.podman("exec", "drover.gw-1.writer", "sh", "-c", "echo new >/shared/new; echo kept >/data/file");
  await apply(2);
  expect(await fleet.podman("exec", "drover.gw-1.writer", "cat", "/data/file")).toBe("kept");
  expect(await fleet.podman("exec", "drover.gw-1.reader", "cat", "/shared/seed", "/shared/new")).toBe("seed new");
});

slowTest(
  "files from the repository and templated options reach the container, and a bad value changes nothing",
  async () => {
    const fleet = await startFleet();
    const a = service({
      files: { "/site": { from: "site.txt" } },
      devices: ["/dev/${{ properties.node ?? zero }}:/dev/radio"],
      limits: { memory: "${{ properties.mb }}m" },
    });
    const folder = folderWith({ "d.yaml": stringify(deployment("d", { a })), "site.txt": "${{ device.name }} " });
    await fleet.apply(deviceDocument("gw-1", { properties: { mb: 64 } }));
    await fleet.ok("apply", "-f", join(folder, "d.yaml"), "--settle", "0s");
    expect(await fleet.podman("exec", "drover.gw-1.a", "sh", "-c", "cat /site; stat -c %T /dev/radio")).toBe("gw-1 5");
    expect((await fleet.containers())["gw-1/a"].inspection.HostConfig.Memory).toBe(64 * 2 ** 20);

    const before = await fleet.runs();
    const { exitCode, stderr } = await fleet.drover("set", "gw-1", "mb=lots");
    expect([exitCode, stderr]).toEqual([1, expect.stringContaining('limits.memory: "lotsm" is not a size')]);
    expect(await fleet.runs()).toEqual(before);
  },
);
