import { join } from "node:path";
import { expect, test } from "vitest";
import { folderWith, readPath } from "./files.ts";

const readUnits = (files) => readPath(folderWith(files), { name: "p", all: true });
const readUnit = (text) => readPath(join(folderWith({ "a.container": text }), "a.container"), { name: "p", all: true });

test("the units of a folder become one deployment, with their volumes, networks and order", async () => {
  const { documents, warnings } = await readUnits({
    "web.container": `\uFEFF[Unit]\r\nAfter=network-online.target db.service\r\n[Container]\r\nImage=quay.io/us/web:1
# A comment.
Exec=serve \\
; Another one.
  --name "%N at 100%%" $$HOME
Environment=GONE=1
Environment=
Environment="A=two words" B=2
EnvironmentFile=web.env
PublishPort=8080:80
Network=app.network
AddCapability=NET_ADMIN NET_RAW
Volume=./web.conf:/etc/web.conf:ro
[Service]
Restart=always
[Install]
WantedBy=default.target`,
    "db.container":
      "[Container]\nImage=quay.io/us/db\nVolume=data.volume:/data:Z\nNetwork=app.network\nHealthCmd=check now\nNotify=healthy",
    "data.volume": "[Volume]",
    "app.network": "[Network]\nSubnet=172.20.0.0/24\nInternal=true",
    "web.env": 'C="raw"',
    "web.conf": "${{ text }}",
  });
  const network = { internal: true, subnets: [{ subnet: "172.20.0.0/24" }] };
  expect(warnings).toEqual([]);
  expect(documents[0].workloads).toEqual({
    db: {
      image: "quay.io/us/db",
      volumes: ["systemd-data:/data:Z"],
      networks: { "systemd-app": { ...network, aliases: ["systemd-db"] } },
      healthcheck: { command: ["sh", "-c", "check now"], onUnhealthy: "report" },
      restart: "no",
    },
    web: {
      image: "quay.io/us/web:1",
      command: ["serve", "--name", "web at 100%", "$HOME"],
      env: { A: "two words", B: "2", C: '"raw"' },
      files: { "/etc/web.conf": "$${{ text }}" },
      ports: ["8080:80"],
      networks: { "systemd-app": { ...network, aliases: ["systemd-web"] } },
      podmanArgs: ["--cap-add=NET_ADMIN", "--cap-add=NET_RAW"],
      dependsOn: { db: "healthy" },
      restart: "unless-stopped",
    },
  });
});

test("a key that is not honored gets a warning with its line", async () => {
  const { warnings } = await readUnit("[Container]\nImage=x\nImgae=y\n[Service]\nExecStartPre=/bin/true");
  expect(warnings).toEqual([
    expect.stringContaining("a.container:3: Container.Imgae: is ignored"),
    expect.stringContaining("a.container:5: Service.ExecStartPre: is ignored"),
  ]);
});

test.each([
  ["[Container]\nImage=x\nnonsense", /^a\.container:3: expected/],
  ["[Container]\nExec=x", /^a\.container:1: Container\.Image: must name an image/],
  ["[Container]\nImage=x\nVolume=%h/data:/data", /^a\.container:3: .*%h has no value/],
  ["[Container]\nImage=x\nVolume=gone.volume:/data", /^a\.container:3: .*gone\.volume is not in the same folder/],
  ["[Container]\nImage=x\nPodmanArgs=--rm", /--rm is not allowed/],
  ["", /has no \[Container\] section/],
])("%j is refused", async (text, expected) => {
  expect((await readUnit(text)).refusal).toMatch(expected);
});

test("Mount names a volume as Volume does, and what systemd would do differently gets a warning", async () => {
  const { documents, warnings } = await readUnits({
    "a.container":
      "[Container]\nImage=x\nMount=type=volume,source=d.volume,destination=/m\nEnvironment=A=${X}\n[Install]\nWantedBy=default.target",
    "a.container.d/10.conf": "",
    "d.volume": "[Volume]",
  });
  expect(documents[0].workloads.a.podmanArgs).toEqual(["--mount=type=volume,source=systemd-d,destination=/m"]);
  expect(warnings.join("\n")).toMatch(/variables are not substituted.*drop-in folder.*after a reboot/s);
});

test("units that mount the same folder share one volume", async () => {
  const { documents } = await readUnits({
    "a.container": "[Container]\nImage=x\nVolume=./d:/d",
    "b.container": "[Container]\nImage=x\nVolume=./d:/e:ro",
    "d/seed": "",
  });
  expect(documents[0].workloads).toMatchObject({ a: { volumes: ["p_d:/d"] }, b: { volumes: ["p_d:/e:ro"] } });
});
