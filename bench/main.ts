import { mkdir, rm } from "node:fs/promises";
import { join, resolve } from "node:path";
import { build } from "esbuild";
import { execa } from "execa";
import { ValidationError } from "../core/util/errors.ts";
import { stackDefaults } from "../infra/defaults.ts";
import { installMiniStack } from "../scripts/emulator/ministack.ts";
import { condaPrefix, condaTools } from "../scripts/machine/conda-tools.ts";
import { inOwnNetwork } from "../scripts/machine/own-network.ts";
import { ensurePrograms, findProgram } from "../scripts/machine/packages.ts";
import { installFromTarball } from "../scripts/machine/trial-installs.ts";
import { runScript } from "../scripts/run-script.ts";

const parts: Record<string, [title: string, file: string, name: string]> = {
  commands: ["Starting the CLI", "device/latency", "commands"],
  one: ["One workload, image present", "device/latency", "oneWorkload"],
  twenty: ["Twenty workloads on one device", "device/latency", "twentyWorkloads"],
  idle: ["An idle agent", "device/footprint", "idleAgent"],
  sessions: ["Remote sessions", "device/sessions", "sessions"],
  bytes: ["Bytes on the link", "bytes/bytes", "bytes"],
  compute: ["Computing and diffing targets", "compute", "computeAndDiff"],
  console: ["Typing a constraint in the console", "console/typing", "typing"],
  fleet: ["A fleet over MQTT and dynalite", "fleet/fan-out", "fanOut"],
  scale: ["What operations cost, by the size of the fleet", "scale/scale", "scale"],
  emulator: ["A rollout on the deployed stack in MiniStack", "fleet/emulator", "emulatorRollout"],
};

/** Lambda starts Node with this setting, which is a twentieth of the function's memory. */
const lambdaYoungGeneration = `--max-semi-space-size=${Math.floor(stackDefaults.memorySize / 20)}`;

/** The model of a fleet collects its own garbage, between the invocations that it times. */
const modelHeap = ["--initial-old-space-size=9000", "--max-old-space-size=10000", "--no-memory-reducer", "--expose-gc"];

const built = "node_modules/.cache/drover/bench";

/**
 * Bundles the benchmarks like the product, because a TypeScript loader adds overhead to every function that is created.
 */
async function bundle(): Promise<void> {
  const entryPoints = [
    "run-part.ts",
    "fleet/devices.ts",
    "fleet/agents.ts",
    ...Object.values(parts).map(([, file]) => `${file}.ts`),
  ];
  await build({
    entryPoints: [...new Set(entryPoints)].map((file) => join("bench", file)),
    ...{ outdir: built, outExtension: { ".js": ".mjs" }, bundle: true, packages: "external" },
    ...({ platform: "node", format: "esm" } as const),
  });
}

/** Builds, packs and installs Drover, so that the benchmarks measure what users get. Returns the installed `dist`. */
async function installPackage(): Promise<string> {
  const folder = resolve("node_modules/.cache/drover/bench-install");
  await execa("npm", ["run", "--silent", "build"], { stdio: "inherit" });
  await rm(folder, { recursive: true, force: true });
  await mkdir(folder, { recursive: true });
  await installFromTarball(folder);
  return join(folder, "tarball/node_modules/drover/dist");
}

runScript(async () => {
  const chosen = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(parts);
  const unknown = chosen.find((name) => !Object.hasOwn(parts, name));
  if (unknown)
    throw new ValidationError(`there is no benchmark "${unknown}"; choose from ${Object.keys(parts).join(", ")}`);
  await ensurePrograms(["podman", "busybox", "ip", "registry", "podman-compose", "chromium"]);
  const isolation = await inOwnNetwork();
  if (isolation.length === 0)
    throw new ValidationError("the benchmarks create a network namespace, so run them as root");
  const needsNomad = chosen.includes("one") && !findProgram("nomad");
  const nomad = needsNomad ? await condaPrefix("nomad", ["nomad"]) : undefined;
  if (needsNomad && !nomad) throw new ValidationError("put nomad or micromamba on PATH");
  const podman5 = chosen.includes("bytes") ? await condaTools(["DROVER_TEST_PODMAN5"]) : {};
  const installed = await installPackage();
  await bundle();

  // Extra CA certificates would double Node's startup time, which would flatter every ratio to it.
  const env = {
    NODE_EXTRA_CA_CERTS: undefined,
    ...podman5,
    DROVER_BENCH_DIST: installed,
    DROVER_BENCH_MINISTACK: chosen.includes("emulator") ? await installMiniStack() : undefined,
    AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED: "true",
    PATH: [process.env.PATH, nomad ? join(nomad, "bin") : []].flat().join(":"),
  };
  for (const name of chosen) {
    const [title, ...part] = parts[name] ?? [];
    console.log(`\n${title}`);
    const [file = "", ...args] = [
      ...isolation,
      process.execPath,
      ...(name === "compute" ? ["--max-old-space-size=400"] : []),
      ...(name === "scale" ? [...modelHeap, lambdaYoungGeneration] : []),
      join(built, "run-part.mjs"),
      ...part,
    ];
    if ((await execa(file, args, { env, stdio: "inherit", reject: false, timeout: 120 * 60_000 })).failed) return 1;
  }
  return 0;
});
