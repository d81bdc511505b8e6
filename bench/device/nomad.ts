import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { timed } from "../measure.ts";
import { image, type Rig, run } from "./rig.ts";

const api = "http://127.0.0.1:4646/v1";

/** Discovery is turned off, so that Nomad contacts nothing outside this machine. */
const settings = (folder: string, socket: string): string => `
data_dir             = "${folder}"
disable_update_check = true
consul {
  auto_advertise   = false
  server_auto_join = false
  client_auto_join = false
}
client {
  cpu_total_compute = 2000
  options = { "fingerprint.denylist" = "env_aws,env_gce,env_azure,env_digitalocean,consul,vault" }
}
plugin "docker" {
  config {
    endpoint = "unix://${socket}"
    gc {
      image = false
      dangling_containers { enabled = false }
    }
  }
}`;

const job = (name: string): string => `
job "${name}" {
  group "bench" {
    task "bench" {
      driver = "docker"
      config {
        image = "${image}"
        logging { type = "json-file" }
        ulimit {
          nofile = "4096:4096"
          nproc  = "4096:4096"
        }
      }
    }
  }
}`;

async function until(path: string, condition: (text: string) => boolean): Promise<void> {
  const deadline = performance.now() + 60_000;
  for (let text = ""; !condition(text); text = await (await fetch(api + path)).text()) {
    if (performance.now() > deadline) throw new Error(`timed out waiting for Nomad; its last reply was ${text}`);
    await delay(20);
  }
}

/** Starts Nomad on podman's Docker socket. Returns a function that times one job, until Nomad reports it as running. */
export async function startNomad(rig: Rig): Promise<() => Promise<number>> {
  const socket = join(rig.folder, "podman.sock");
  process.env.CHECKPOINT_DISABLE = "1";
  await rig.start(["podman", "--log-level=info", "system", "service", "--time=0", `unix://${socket}`], "listening");
  const file = await rig.file("nomad.hcl", settings(join(rig.folder, "nomad"), socket));
  await rig.start(["nomad", "agent", "-dev", "-log-level=INFO", `-config=${file}`], "node registration complete");
  await until("/nodes", (text) => text !== "" && JSON.parse(text)[0]?.Drivers.docker?.Healthy === true);

  let jobs = 0;
  return async () => {
    const name = `bench-${++jobs}`;
    const path = await rig.file("job.nomad", job(name));
    const ms = await timed(async () => {
      await run("nomad", "job", "run", "-detach", path);
      await until(`/job/${name}/allocations`, (text) => text.includes('"ClientStatus":"running"'));
    });
    await run("nomad", "job", "stop", "-detach", name);
    await until(`/job/${name}/allocations`, (text) => text.includes('"ClientStatus":"complete"'));
    while (await run("podman", "ps", "--all", "--quiet")) await delay(100);
    return ms;
  };
}
