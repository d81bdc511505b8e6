import { join } from "node:path";
import { build } from "esbuild";
import { execa } from "execa";
import { ValidationError } from "../core/util/errors.ts";
import { condaPrefix } from "../scripts/machine/conda-tools.ts";
import { inOwnNetwork } from "../scripts/machine/own-network.ts";
import { ensurePrograms, findProgram } from "../scripts/machine/packages.ts";
import { runScript } from "../scripts/run-script.ts";

const parts: Record<string, [title: string, file: string, name: string]> = {
  commands: ["Starting the CLI", "device/latency", "commands"],
  one: ["One workload, image present", "device/latency", "oneWorkload"],
  twenty: ["Twenty workloads on one device", "device/latency", "twentyWorkloads"],
  idle: ["An idle agent", "device/footprint", "idleAgent"],
  compute: ["Computing and diffing targets", "compute", "computeAndDiff"],
  console: ["Typing a constraint in the console", "console/typing", "typing"],
  fleet: ["A fleet over MQTT and dynalite", "fleet/fan-out", "fanOut"],
};

const built = "node_modules/.cache/drover/bench";

/** As the product is. A loader that compiles on the fly also adds to every function that is made. */
async function bundle(): Promise<void> {
  const entryPoints = ["run-part.ts", "fleet/devices.ts", ...Object.values(parts).map(([, file]) => `${file}.ts`)];
  await build({
    entryPoints: [...new Set(entryPoints)].map((file) => join("bench", file)),
    ...{ outdir: built, outExtension: { ".js": ".mjs" }, bundle: true, packages: "external" },
    ...({ platform: "node", format: "esm" } as const),
  });
}

runScript(async () => {
  const chosen = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(parts);
  const unknown = chosen.find((name) => !Object.hasOwn(parts, name));
  if (unknown)
    throw new ValidationError(`there is no benchmark "${unknown}"; choose from ${Object.keys(parts).join(", ")}`);
  await ensurePrograms(["podman", "busybox", "ip", "podman-compose", "chromium"]);
  const isolation = await inOwnNetwork();
  if (isolation.length === 0)
    throw new ValidationError("the benchmarks make a network namespace of their own, so run them as root");
  const needsNomad = chosen.includes("one") && !findProgram("nomad");
  const nomad = needsNomad ? await condaPrefix("nomad", ["nomad"]) : undefined;
  if (needsNomad && !nomad) throw new ValidationError("put nomad or micromamba on PATH");
  await execa("npm", ["run", "--silent", "build"], { stdio: "inherit" });
  await bundle();

  // Further authorities would double the time that Node takes to start, and so flatter every ratio to it.
  const env = {
    NODE_EXTRA_CA_CERTS: undefined,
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
      join(built, "run-part.mjs"),
      ...part,
    ];
    if ((await execa(file, args, { env, stdio: "inherit", reject: false, timeout: 30 * 60_000 })).failed) return 1;
  }
  return 0;
});
