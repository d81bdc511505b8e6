// Compares Drover's reading of Compose files with that of `docker-compose config`, which needs no engine.

import { readdirSync, readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { execa } from "execa";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { parseDuration } from "../../core/validation/units.ts";
import { corpus, shared } from "../support/shared.ts";
import { isAll } from "../support/tiers.ts";
import { folderWith, readPath } from "./files.ts";

const prefix = process.env.DROVER_TEST_COMPOSE;
const env = { SET: "value", EMPTY: "" };

/** Each is undefined if that program refuses the project. */
async function readBoth(files) {
  const file = join(folderWith(files), "compose.yaml");
  const options = { env: { ...env, HOME: "/nowhere" }, extendEnv: false, reject: false };
  const { failed, stdout } = await execa(
    `${prefix}/bin/docker-compose`,
    ["-p", "p", "-f", file, "config", "--format=json"],
    options,
  );
  const { documents } = await readPath(file, {
    name: "p",
    all: true,
    env,
    format: "compose",
    imagePrefix: "ghcr.io/us",
  });
  // The output is itself a Compose file, so its dollar signs are doubled.
  return {
    theirs: failed ? undefined : JSON.parse(stdout.replaceAll("$$", "$")).services,
    ours: documents?.[0].workloads,
  };
}

const definedOnly = (values = {}) => Object.fromEntries(Object.entries(values).filter(([, value]) => value !== null));

async function expectSameEnvironment(files) {
  const { theirs, ours } = await readBoth(files);
  const escaped = JSON.stringify(ours && (ours["p-a"].env ?? {}));
  expect(escaped && JSON.parse(escaped.replaceAll("$${{", () => "${{")), JSON.stringify(files)).toEqual(
    theirs && definedOnly(theirs.a.environment),
  );
}

const withEnvFile = (text) => ({ "compose.yaml": "services: {a: {image: x, env_file: a.env}}", "a.env": text });
const joined = (...pieces) => fc.array(fc.constantFrom(...pieces), { maxLength: 6 }).map((parts) => parts.join(""));
const runs = { seed: 1, numRuns: isAll ? 100 : 10, endOnFailure: true };

describe.skipIf(!prefix)("as docker-compose reads them", () => {
  test.each([
    `A=blue#42\nB=plant/+/up/#\nC="{\\"rate\\": 5}"\nD='it\\'s'\nE=x # comment\nF= # nothing\nG="a" # comment`,
    "export A=1\nB: 2\n  C = 3 \nSET\nUNSET\nD=\"two\nlines\\n\\$A \\0101\"\nE=$A${B}${UNSET:-x}\nF='$A'\r\n",
    'A="never closed',
    "A B=1",
  ])("the env file %j", (text) => expectSameEnvironment(withEnvFile(text)));

  test("an env file can refer to earlier ones, and a raw one is literal", () =>
    expectSameEnvironment({
      "compose.yaml":
        "services: {a: {image: x, environment: {OWN: own, P: $COMPOSE_PROJECT_NAME}, env_file: [a.env, b.env, {path: c.env, format: raw}]}}",
      "a.env": "A=1\nOWN=file",
      "b.env": "B=$A-$OWN\nA=2",
      "c.env": 'C="$A" # raw',
    }));

  test("generated env files", async () => {
    const value = joined(
      "a",
      " ",
      "#",
      " #",
      "\\",
      "\\n",
      "\\$",
      "=",
      ":",
      "é",
      "$A",
      "${SET}",
      "${B:-d}",
      "$$",
      '\\"',
      "\\'",
      "\t",
    );
    const line = fc
      .tuple(
        fc.constantFrom("", "export ", " "),
        fc.constantFrom("A", "B", "SET"),
        fc.constantFrom("=", " = ", ": "),
        fc.constantFrom("", "'", '"'),
        value,
      )
      .map(([start, name, separator, quote, text]) => start + name + separator + quote + text + quote);
    const file = fc.array(line, { minLength: 1, maxLength: 3 }).map((lines) => `${lines.join("\n")}\n`);
    await fc.assert(
      fc.asyncProperty(file, (text) => expectSameEnvironment(withEnvFile(text))),
      runs,
    );
  });

  test("generated interpolations", async () => {
    const name = fc.constantFrom("SET", "EMPTY", "UNSET");
    const { text } = fc.letrec((tie) => ({
      text: fc
        .array(
          fc.oneof(
            { maxDepth: 2 },
            fc.constantFrom("a", " ", "-", ":", "$$", "$SET.", "$UNSET.", "{x}"),
            tie("braced"),
          ),
          { maxLength: 3 },
        )
        .map((parts) => parts.join("")),
      braced: fc
        .tuple(name, fc.constantFrom(":-", "-", ":+", "+", ":?", "?"), tie("text"))
        .map((parts) => `\${${parts.join("")}}`),
    }));
    const project = (value) => ({
      "compose.yaml": JSON.stringify({ services: { a: { image: "x", environment: { A: value } } } }),
    });
    await fc.assert(
      fc.asyncProperty(text, (value) => expectSameEnvironment(project(value))),
      runs,
    );
  });

  const files = shared ? readdirSync(corpus("compose")) : ["the corpus"];
  test.skipIf(!shared).each(files)("%s", async (name) => {
    // With these labels, Drover would follow balena's rules instead of Compose's.
    const text = readFileSync(corpus("compose", name), "utf8").replaceAll("io.balena.", "example.");
    const { theirs, ours } = await readBoth({ "compose.yaml": text, "proxy/nginx.conf": "" });
    expect(Object.keys(ours ?? {}).sort()).toEqual(
      Object.keys(theirs ?? {})
        .map((service) => `p-${service}`)
        .sort(),
    );
    for (const [
      service,
      { environment, command, entrypoint, user, ports = [], volumes = [], healthcheck, depends_on = {} },
    ] of Object.entries(theirs ?? {})) {
      const workload = ours[`p-${service}`];
      const paths = [
        ...(workload.volumes ?? []).map((volume) => volume.split(":")[1] ?? volume),
        ...Object.keys(workload.files ?? {}),
      ];
      expect({
        env: workload.env ?? {},
        command: workload.command ?? null,
        entrypoint: workload.entrypoint ?? null,
        user: workload.user,
        ports: (workload.ports ?? []).map((port) => port.replace("/tcp", "")),
        dependencies: Object.keys(workload.dependsOn ?? {}).sort(),
        interval: workload.healthcheck?.interval && parseDuration(workload.healthcheck.interval),
      }).toEqual({
        env: definedOnly(environment),
        command,
        entrypoint,
        user,
        ports: ports.map(
          ({ host_ip, published, target, protocol }) =>
            [host_ip, published, target].filter(Boolean).join(":") + (protocol === "tcp" ? "" : `/${protocol}`),
        ),
        dependencies: Object.keys(depends_on)
          .map((other) => `p-${other}`)
          .sort(),
        interval: healthcheck?.interval && parseDuration(healthcheck.interval),
      });
      expect(paths.map((path) => resolve(path))).toEqual(expect.arrayContaining(volumes.map(({ target }) => target)));
    }
  });
});
