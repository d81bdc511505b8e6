import { spawn } from "node:child_process";
import { note } from "../output/print.ts";

/** Whether a person is at this machine's screen. */
export function hasDesktop(isTerminal: boolean, platform: NodeJS.Platform, env: NodeJS.ProcessEnv): boolean {
  if (!isTerminal) return false;
  return platform === "darwin" ? !env.SSH_CONNECTION : Boolean(env.DISPLAY || env.WAYLAND_DISPLAY);
}

export function openBrowser(url: string): void {
  // Detached, so that Ctrl-C does not take the browser with it.
  spawn(process.platform === "darwin" ? "open" : "xdg-open", [url], { stdio: "ignore", detached: true })
    .on("error", () => note("no browser could be started; open that address in one"))
    .unref();
}
