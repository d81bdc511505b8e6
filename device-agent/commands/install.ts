import { existsSync } from "node:fs";
import { mkdir, readFile, realpath, rm, symlink } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import { isSea } from "node:sea";
import { execa } from "execa";
import writeFileAtomic from "write-file-atomic";
import { ValidationError } from "../../core/util/errors.ts";
import { type EnrollmentOptions, parseEnrollmentOptions } from "../enrollment/enroll.ts";
import { unitName, unitText } from "../host/systemd-unit.ts";
import { stateDirectory } from "../state/state-directory.ts";

export type InstallOptions = EnrollmentOptions & { root: string; start: boolean };

const unitPath = `/etc/systemd/system/${unitName}`;

/** Writes to a temporary file and renames it, so that it can replace a program that is running. */
async function installFile(path: string, content: string | Buffer, mode: number): Promise<void> {
  await mkdir(dirname(path), { recursive: true });
  await writeFileAtomic(path, content, { mode });
}

/** Copies this program into the system, and returns the command that runs the copy. */
async function installProgram(root: string): Promise<string[]> {
  const [source, path] = isSea()
    ? [process.execPath, "/usr/local/bin/drover-agent"]
    : [await realpath(process.argv[1] ?? ""), "/usr/local/lib/drover/drover-agent.cjs"];
  await installFile(join(root, path), await readFile(source), 0o755);
  return isSea() ? [path] : [process.execPath, path];
}

export async function run(options: InstallOptions): Promise<void> {
  const root = resolve(options.root);
  const statePath = resolve(options.state);
  if (root === "/" && process.getuid?.() !== 0) throw new ValidationError("installing a system service requires root");
  const state = stateDirectory(join(root, statePath));
  const enrolled = await state.identity.read();
  const pendingEnrollment = enrolled ? undefined : await parseEnrollmentOptions(options);

  const program = await installProgram(root);
  if (pendingEnrollment) await state.pendingEnrollment.write(pendingEnrollment);
  await installFile(join(root, unitPath), unitText([...program, "run", "--state", statePath]), 0o644);
  // This does what `systemctl enable` does, but also works on an OS image that is not running.
  const link = join(root, "/etc/systemd/system/multi-user.target.wants", unitName);
  await mkdir(dirname(link), { recursive: true });
  await rm(link, { force: true });
  await symlink(unitPath, link);

  const starts = options.start && root === "/" && existsSync("/run/systemd/system");
  if (starts) for (const args of [["daemon-reload"], ["restart", unitName]]) await execa("systemctl", args);
  const enrollment = enrolled
    ? `the device is enrolled as ${enrolled.name}`
    : "the device will enroll once it has a network";
  console.log(`${unitName} is installed and ${starts ? "started" : "starts at the next boot"}; ${enrollment}`);
}
