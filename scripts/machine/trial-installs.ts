import { existsSync } from "node:fs";
import { cp, mkdir, symlink, writeFile } from "node:fs/promises";
import { join, resolve } from "node:path";
import { execa } from "execa";

/** Creates a project with the package installed, along with the CDK that a user of the construct would have. */
async function installInto(cwd: string, spec: string): Promise<void> {
  await mkdir(cwd);
  await writeFile(join(cwd, "package.json"), "{}");
  await execa("npm", ["install", "--prefer-offline", "--no-audit", "--no-fund", "--no-update-notifier", spec], { cwd });
  // The CDK is linked, because it takes longer to unpack than everything else together.
  for (const peer of ["aws-cdk-lib", "constructs"])
    await symlink(resolve("node_modules", peer), join(cwd, "node_modules", peer));
}

/** Packs what has just been built, and installs it in `folder/tarball`. */
export async function installFromTarball(folder: string): Promise<void> {
  const { stdout } = await execa("npm", ["pack", "--silent", "--ignore-scripts", "--pack-destination", folder]);
  await installInto(join(folder, "tarball"), join(folder, stdout.trim()));
}

/** Commits the working tree to a new repository, and installs from its URL in `folder/git`. */
export async function installFromGit(folder: string): Promise<void> {
  const source = join(folder, "source");
  const listing = ["ls-files", "--cached", "--others", "--exclude-standard"];
  const { stdout: files } = await execa("git", listing, { lines: true });
  for (const file of files.filter((path) => existsSync(path))) await cp(file, join(source, file));
  const settings = ["user.name=test", "user.email=test@example.invalid", "commit.gpgsign=false"];
  const git = ["-C", source, ...settings.flatMap((setting) => ["-c", setting])];
  for (const args of [["init"], ["add", "."], ["commit", "--message=trial"]]) await execa("git", [...git, ...args]);
  await installInto(join(folder, "git"), `git+file://${source}`);
}
