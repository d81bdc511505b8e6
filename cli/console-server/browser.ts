import { spawn } from "node:child_process";
import { note } from "../output/print.ts";

/** Returns true if the user is at this machine's screen, and not connected over SSH. */
export function hasDesktop(isTerminal: boolean, platform: NodeJS.Platform, env: NodeJS.ProcessEnv): boolean {
  if (!isTerminal) return false;
  return platform === "darwin" ? !env.SSH_CONNECTION : Boolean(env.DISPLAY || env.WAYLAND_DISPLAY);
}

export function openBrowser(url: string): void {
  // The browser is detached, so that Ctrl-C does not close it.
  spawn(process.platform === "darwin" ? "open" : "xdg-open", [url], { stdio: "ignore", detached: true })
    .on("error", () => note("no browser could be started; open that address in one"))
    .unref();
}
