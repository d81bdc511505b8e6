import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { folderWith, read, readPath } from "./files.ts";

/** Builds a Compose file with one service, `a`. `service` is its fields in YAML flow style, without the braces. */
const composeFile = (service, rest = "") => `services:\n  a: {image: x, ${service}}\n${rest}`;

async function project(files, options = {}, given = ["compose.yaml"]) {
  const folder = folderWith(typeof files === "string" ? { "compose.yaml": files } : files);
  const file = given.map((name) => join(folder, name));
  const result = await readPath(file[0], { file, name: "p", all: true, env: {}, ...options });
  const workloads = result.documents?.[0].workloads;
  return { ...result, workloads, a: workloads?.["p-a"] };
}

test("a service has Compose's defaults, and is reached by its name", async () => {
  expect((await project("services: {a: {image: nginx}}", { name: "beta", project: "p" })).documents).toEqual([
    {
      apiVersion: "drover/v1",
      kind: "Deployment",
      name: "beta",
      all: true,
      workloads: {
        "p-a": {
          image: "docker.io/library/nginx",
          restart: "no",
          networks: { p_default: { aliases: ["a"] } },
          dockerDefaults: true,
        },
      },
    },
  ]);
});

test.each([
  ["ports: [22:22, 80, {target: 53, published: 5353, protocol: udp}]", { ports: ["22:22", "80", "5353:53/udp"] }],
  ["environment: {A: no, B: 1.10, C: 010, D: }", { env: { A: "no", B: "1.10", C: "010" } }],
  ["environment: [A=b=c, 'B=$${{ x }}']", { env: { A: "b=c", B: "$${{ x }}" } }],
  ["volumes: ['v:/v:ro', {type: volume, source: w, target: /w}]", { volumes: ["p_v:/v:ro", "p_w:/w"] }],
  ["volumes: ['/srv/x:/x']", { volumes: ["/srv/x:/x"], createHostPaths: true }],
  ["command: echo 'a b'", { command: ["echo", "a b"] }],
  ["healthcheck: {test: 'exit 0', interval: 1m30s}", { healthcheck: { command: ["sh", "-c", "exit 0"] } }],
  ["deploy: {restart_policy: {condition: on-failure, max_attempts: 3}}", { restart: "on-failure:3" }],
  ["deploy: {resources: {limits: {memory: 50M, cpus: '0.5'}}}", { limits: { memory: "50M", cpus: 0.5 } }],
  ["privileged: true, cap_add: [NET_ADMIN]", { podmanArgs: ["--cap-add=NET_ADMIN", "--privileged"] }],
  ["network_mode: host", { networks: { host: {} } }],
])("%s carries over", async (fields, expected) => {
  expect(await project(composeFile(fields))).toMatchObject({ a: expected, warnings: [] });
});

test("variables come from the environment before .env, and env_file goes under environment", async () => {
  const environment = "{A: '${A}', B: $B, C: '${C:-${B}!}', D: '${A:+set}', E: $$E, F: , G: mine}";
  const { a } = await project(
    {
      "compose.yaml": composeFile(`environment: ${environment}, env_file: app.env`),
      ".env": "\uFEFF# comment\r\nA=file\r\nB='$literal'\r\nF=passed\r\n",
      "app.env": 'G=theirs\nH="two words"',
    },
    { env: { A: "shell" } },
  );
  const expected = { A: "shell", B: "$literal", C: "$literal!", D: "set", E: "$E", F: "passed", G: "mine" };
  expect(a.env).toEqual({ ...expected, H: "two words" });
});

test("later files merge into earlier ones, unless they reset or override", async () => {
  const { a } = await project(
    {
      "compose.yaml": composeFile(
        "command: [a], ports: [1:1], environment: [A=1, B=1], volumes: [v:/v, w:/w], user: u",
      ),
      "more.yaml": composeFile(
        "command: [b], ports: !override [2:2], environment: {B: 2}, volumes: [x:/v], user: !reset null",
      ),
    },
    {},
    ["compose.yaml", "more.yaml"],
  );
  expect(a).toMatchObject({ command: ["b"], ports: ["2:2"], env: { A: "1", B: "2" }, volumes: ["p_x:/v", "p_w:/w"] });
  expect(a).not.toHaveProperty("user");
});

test("extends and include find paths from their own files", async () => {
  const { workloads } = await project({
    "compose.yaml": `include: [db/compose.yaml]\n${composeFile("extends: {file: base/b.yaml, service: b}", "  c: {extends: a, user: v}")}`,
    "base/b.yaml": "services: {b: {user: u, volumes: ['./b.conf:/b.conf:ro']}}",
    "base/b.conf": "text",
    "db/compose.yaml": "services: {db: {image: 'db:${TAG}'}}",
    "db/.env": "TAG=7",
  });
  expect(workloads).toMatchObject({
    "p-a": { user: "u", files: { "/b.conf": "text" } },
    "p-c": { user: "v", files: { "/b.conf": "text" } },
    "p-db": { image: "docker.io/library/db:7" },
  });
});

test("dependencies, links and volumes_from keep their meaning, and profiles choose services", async () => {
  const needs = "depends_on: {b: {condition: service_healthy}, c: {condition: service_completed_successfully}}";
  const others = "  b: {image: x}\n  c: {image: x}\n  d: {image: x, volumes: [v:/v]}\n  e: {image: x, profiles: [dev]}";
  const text = composeFile(`${needs}, links: ['d:store'], volumes_from: ['d:ro']`, others);
  const { a, workloads } = await project(text);
  expect(a).toMatchObject({ volumes: ["p_v:/v:ro"], startedIsEnough: true });
  expect(a.dependsOn).toEqual({ "p-b": "healthy", "p-c": "succeeded", "p-d": "running" });
  expect(workloads["p-d"].networks.p_default.aliases).toEqual(["d", "store"]);
  expect(workloads).not.toHaveProperty("p-e");
  expect((await project(text, { profile: ["dev"] })).workloads).toHaveProperty("p-e");
});

test("small files are embedded, and a secret's value is not", async () => {
  const declared = "secrets: {key: {file: key.txt}}\nconfigs: {c: {content: hello}}";
  const { a, warnings } = await project({
    "compose.yaml": composeFile("volumes: ['./site:/srv:ro'], secrets: [key], configs: [c]", declared),
    "site/index.html": "<p>",
    "site/img/dot.gif": Buffer.from([0xff, 0]),
    "key.txt": "value",
  });
  expect(a.files).toEqual({ "/srv/index.html": "<p>", "/c": "hello", "/run/secrets/key": { secret: "p-key" } });
  expect(a.binaryFiles).toEqual({ "/srv/img/dot.gif": "/wA=" });
  expect(warnings).toEqual([expect.stringContaining("drover secret set p-key")]);
});

test("the command line gives images and secrets", async () => {
  const text = "services: {a: {build: ., environment: [TOKEN=x]}, b: {build: ./b}}";
  const options = { image: ["a=quay.io/us/a:1"], imagePrefix: "ghcr.io/us", secret: ["TOKEN=token"] };
  expect((await project(text, options)).workloads).toMatchObject({
    "p-a": { image: "quay.io/us/a:1", env: { TOKEN: { secret: "token" } } },
    "p-b": { image: "ghcr.io/us/b" },
  });
});

test("an error comes with the warnings about unset variables, and no others", async () => {
  const { refusal } = await project(composeFile("stop_grace_period: '${T}x', isolation: hyperv"));
  expect(refusal).toMatch(/not a duration.*T is not set/s);
  expect(refusal).not.toContain("isolation");
});

test("a field that cannot be honored is a warning, and with --strict an error", async () => {
  const named = /compose\.yaml:2: services\.a\.isolation: is ignored/;
  expect((await project(composeFile("isolation: hyperv"))).warnings).toEqual([expect.stringMatching(named)]);
  expect((await project(composeFile("isolation: hyperv"), { strict: true })).refusal).toMatch(named);
});

test.each([
  ["services: {a: {build: .}}", /build: .*--image a=REF/],
  [composeFile("volumes: [./gone.conf:/x]"), /gone\.conf does not exist/],
  [composeFile("env_file: gone.env"), /gone\.env does not exist/],
  [composeFile("user: '${U:?who}'"), /U is required: who/],
  [composeFile("depends_on: [b]"), /b: is not a service/],
  [composeFile("extends: a"), /cycle/],
  [`include: [compose.yaml, compose.yaml]\n${composeFile("")}`, /cycle/],
  [composeFile("network_mode: 'service:b'"), /network_mode: b is not a service/],
  [composeFile("image: y"), /image is given twice/],
])("what cannot run is refused (%#)", async (text, expected) => {
  expect((await project(text)).refusal).toMatch(expected);
});

describe("balena", () => {
  test("is recognized by its labels, and has its own defaults", async () => {
    const labels = "{io.balena.update.strategy: kill-then-download, io.balena.features.dbus: '1'}";
    expect((await project(composeFile(`labels: ${labels}, ports: ['80'], user: $U`))).a).toMatchObject({
      restart: "always",
      ports: ["80:80"],
      user: "$U",
      update: "stop-first",
      volumes: ["/run/dbus:/host/run/dbus"],
    });
  });

  test("reads a policy that it does not know as always, and names a feature that is missing", async () => {
    const text = composeFile("restart: 'on-failure:3', labels: [io.balena.features.supervisor-api=1]");
    const { a, warnings } = await project(text);
    expect(a.restart).toBe("always");
    expect(warnings.join("\n")).toMatch(/supervisor-api: is ignored.*restart: is read as always/s);
  });

  test.each([
    "environment: {LABEL: io.balena.features.dbus}",
    "environment: [io.balena.x=1]",
    "command: [echo, io.balena.update.strategy]",
    "labels: {note: io.balena.features.dbus}",
  ])("a file with %s stays Compose", async (fields) => {
    const result = await project(composeFile(`${fields}, user: $U`), { env: { U: "me" } });
    expect(result).toMatchObject({ a: { restart: "no", user: "me" }, warnings: [] });
  });

  test.each(["{io.balena.features.dbus: '1'}", "[io.balena.features.dbus=1]"])(
    "a file with the labels %s gets a note, which --strict accepts",
    async (labels) => {
      const { a, warnings } = await project(composeFile(`labels: ${labels}`), { strict: true });
      expect(a.restart).toBe("always");
      expect(warnings).toEqual([expect.stringMatching(/^note: .*compose\.yaml:2: services\.a\.labels: .*balena/)]);
    },
  );

  test("the note explains an error that balena's rules cause", async () => {
    const text = "services: {a: {image: 'x:${TAG}', labels: [io.balena.features.dbus=1]}}";
    expect((await project(text, { env: { TAG: "1" } })).refusal).toMatch(/not an image name.*variables are not/s);
  });

  test("can be asked for", async () => {
    expect(await project(composeFile(""), { format: "balena" })).toMatchObject({
      a: { restart: "always" },
      warnings: [],
    });
  });
});

test("keys that are unknown inside an env_file, a secret or a config get a warning", async () => {
  const text = `services:
  a: { image: a, env_file: [{ path: none.env, required: false, encoding: latin1 }] }
secrets: { s: { external: true, driver: vault } }
configs: { c: { content: x, template_driver: golang } }`;
  const { warnings } = await read(text, { all: true });
  expect(warnings.map((line) => /: (\S+): is ignored/.exec(line)?.[1]).sort()).toEqual([
    "configs.c.template_driver",
    "secrets.s.driver",
    "services.a.env_file[0].encoding",
  ]);
});
