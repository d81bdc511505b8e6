// Podman has one DNS server for the whole machine, so this runs as a program, in namespaces of its own.

import { execa } from "execa";
import { emptyLedger } from "../../../device-agent/podman/gc/ledger.ts";
import { podmanEngine } from "../../../device-agent/podman/podman-engine.ts";
import { Stored } from "../../../device-agent/state/stored.ts";
import { parseDesired } from "../../../device-agent/workloads/desired.ts";

const [folder, archive] = process.argv.slice(2);
const podman = async (...args) => (await execa("podman", args)).stdout;
const ledger = new Stored(emptyLedger, async () => {});
const engine = podmanEngine({ device: "gw", version: "4.3.1", folder, ledger, log() {} });
const names = ["before", "dns", "after"];

try {
  await podman("import", archive, "localhost/app");
  for (const name of names) {
    const ports = name === "dns" ? ["53:53", "53:53/udp"] : [];
    const inputs = { image: "localhost/app", command: ["/bin/sleep", "300"], networks: { [name]: [] }, ports };
    const spec = parseDesired("gw", { name, hash: "h", needs: [], inputs, settings: {} });
    await engine.perform(name, { type: "run", spec });
  }
  const exec = (name, ...command) => podman("exec", `drover.gw.${name}`, ...command).catch(String);
  const answers = await Promise.all(names.map((name) => exec(name, "/bin/nslookup", "-type=a", `${name}.`)));
  await execa("busybox", ["nslookup", "-timeout=1", "a", "192.0.2.1"], { reject: false });
  // Nothing listens in the container, so its kernel counts each query that arrives.
  const counters = (await exec("dns", "/bin/grep", "Udp:", "/proc/net/snmp")).split("\n")[1].split(" ");
  console.log(JSON.stringify({ answers, arrived: Number(counters[2]) }));
} finally {
  await execa("podman", ["rm", "--all", "--force", "--time=0"], { reject: false });
}
