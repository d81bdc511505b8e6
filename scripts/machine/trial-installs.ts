import { existsSync } from "node:fs";
import { cp, mkdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { execa } from "execa";

/** Installs the package into two new projects in `folder`: from its tarball, and from a git URL. */
export async function trialInstalls(folder: string): Promise<void> {
  const source = join(folder, "source");
  const { stdout: files } = await execa("git", ["ls-files", "--cached", "--others", "--exclude-standard"], {
    lines: true,
  });
  for (const file of files.filter((path) => existsSync(path))) await cp(file, join(source, file));
  const git = [
    "-C",
    source,
    "-c",
    "user.name=test",
    "-c",
    "user.email=test@example.invalid",
    "-c",
    "commit.gpgsign=false",
  ];
  for (const args of [["init"], ["add", "."], ["commit", "--message=trial"]]) await execa("git", [...git, ...args]);
  // What is packed has just been built.
  const { stdout } = await execa("npm", ["pack", "--silent", "--ignore-scripts", "--pack-destination", folder]);

  const from = { tarball: join(folder, stdout.trim()), git: `git+file://${source}` };
  for (const [name, spec] of Object.entries(from)) {
    const cwd = join(folder, name);
    await mkdir(cwd);
    await writeFile(join(cwd, "package.json"), "{}");
    const quietly = ["--prefer-offline", "--no-audit", "--no-fund", "--no-update-notifier"];
    await execa("npm", ["install", ...quietly, spec, "aws-cdk-lib", "constructs"], { cwd });
  }
}
