import { chmod, lstat, mkdir, readdir, readFile, readlink, rm, symlink } from "node:fs/promises";
import { join } from "node:path";
import writeFileAtomic from "write-file-atomic";
import { digestText } from "../../core/util/digest.ts";
import type { Container } from "../workloads/container.ts";

/** Where a container finds the folder for its lock file. The second is balena's. */
const lockFolders = ["/tmp/drover", "/tmp/balena"];
const lockName = "updates.lock";
/** The agent's own lock is a link to this: making one is atomic, and reading one follows nothing. */
const agentsLock = "held-by-drover-agent";

const absent = (): undefined => undefined;

/** What the agent keeps on disk for containers: a folder for each workload, and in it one for each input hash. */
export class Workspaces {
  constructor(private readonly root: string) {}

  /** Labels name these, and anyone can put labels on a container. */
  folderFor(workload: string, hash = ""): string {
    const safe = (name: string): string => (/^[\w-]*$/.test(name) ? name : digestText(name));
    return join(this.root, safe(workload), safe(hash));
  }

  /** Writes the files that are missing or wrong, clears the lock of an earlier run, and gives the volumes to mount. */
  async prepare(workload: string, hash: string, files: Readonly<Record<string, Buffer>>): Promise<string[]> {
    const folder = this.folderFor(workload, hash);
    const locks = join(folder, "locks");
    await mkdir(locks, { recursive: true, mode: 0o700 });
    // The container may run as any user. The folders above keep the device's own users out.
    await chmod(locks, 0o777);
    await rm(join(locks, lockName), { force: true, recursive: true });

    const volumes = lockFolders.map((destination) => `${locks}:${destination}:z`);
    for (const [destination, content] of Object.entries(files)) {
      const source = join(folder, `file-${digestText(destination)}`);
      if (!(await readFile(source).catch(absent))?.equals(content)) {
        await writeFileAtomic(source, content);
        await chmod(source, content.subarray(0, 2).toString() === "#!" ? 0o755 : 0o644);
      }
      volumes.push(`${source}:${destination}:ro,z`);
    }
    return volumes;
  }

  #lockOf({ workload, hash }: Container): string {
    return join(this.folderFor(workload, hash), "locks", lockName);
  }

  async isLocked(container: Container): Promise<boolean> {
    const path = this.#lockOf(container);
    const file = await lstat(path).catch(absent);
    return file !== undefined && (await readlink(path).catch(absent)) !== agentsLock;
  }

  async lock(container: Container): Promise<boolean> {
    // With no folder or no space, the workload cannot take the lock either.
    await symlink(agentsLock, this.#lockOf(container)).catch(absent);
    return !(await this.isLocked(container));
  }

  async unlock(container: Container): Promise<void> {
    if (!(await this.isLocked(container))) await rm(this.#lockOf(container), { force: true });
  }

  /** Gives the folders of a workload that none of these hashes needs. */
  async unneeded(workload: string, hashes: readonly string[]): Promise<string[]> {
    const folder = this.folderFor(workload);
    const present = await readdir(folder).catch(absent);
    if (hashes.length === 0) return present ? [...present.map((hash) => join(folder, hash)), folder] : [];
    const needed = hashes.map((hash) => this.folderFor(workload, hash));
    return (present ?? []).map((hash) => join(folder, hash)).filter((path) => !needed.includes(path));
  }
}
