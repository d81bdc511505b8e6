import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { stringify } from "yaml";

/** A Compose project in a folder of the fleet's. A service runs the idle test image unless it names another. */
export function composeProject(fleet, name) {
  const folder = join(fleet.folder, name);
  function write(files) {
    for (const [path, content] of Object.entries(files)) {
      mkdirSync(dirname(join(folder, path)), { recursive: true });
      writeFileSync(join(folder, path), content);
    }
  }
  const args = (services, rest) => {
    const withImages = Object.entries(services).map(([key, service]) => [key, { image: "test/app:1", ...service }]);
    write({ "compose.yaml": stringify({ services: Object.fromEntries(withImages), ...rest }) });
    return ["-f", join(folder, "compose.yaml"), "--all"];
  };
  return {
    write,
    args,
    up: (services, rest, ...flags) => fleet.ok("apply", ...args(services, rest), "--settle", "0s", ...flags),
    sh: (service, script) => fleet.podman("exec", `drover.gw-1.${name}-${service}`, "sh", "-c", script),
    inspect: async (service) => (await fleet.containers())[`gw-1/${name}-${service}`]?.inspection,
  };
}
