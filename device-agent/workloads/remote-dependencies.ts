import type { WorkloadSettings } from "../../core/protocol/workload-spec.ts";

const isRemote = (dependency: string): boolean => dependency.includes("/");

/** Quick at first, as most dependencies come up in seconds, and slow for a long wait, as each question is billed. */
const askAgainIn = (asked: number): number => Math.min(500 + asked * 250, 30_000);

/** What one workload has heard of its dependencies on other devices. It asks only while it waits for one. */
export class RemoteDependencies {
  #heard = { key: "", met: new Set<string>() };
  #timer: NodeJS.Timeout | undefined;

  constructor(private readonly ask: (hash: string) => void) {}

  /**
   * The settings without the dependencies that no longer gate these inputs. They gate only the first start, so a
   * device that reboots with no link still runs what it ran.
   */
  gating(settings: WorkloadSettings, hash: string, hasStarted: boolean): WorkloadSettings {
    const dependencies = Object.entries(settings.dependsOn ?? {});
    if (!dependencies.some(([name]) => isRemote(name))) return settings;
    const isOpen = (name: string): boolean =>
      !isRemote(name) || !(hasStarted || (this.#heard.key === hash && this.#heard.met.has(name)));
    return { ...settings, dependsOn: Object.fromEntries(dependencies.filter(([name]) => isOpen(name))) };
  }

  /** `hash` is absent once the workload is not waiting. */
  waitFor({ dependsOn = {} }: WorkloadSettings, hash: string | undefined): void {
    if (hash === undefined || !Object.keys(dependsOn).some(isRemote)) {
      this.stop();
      return;
    }
    if (this.#heard.key !== hash) {
      this.stop();
      this.#heard = { key: hash, met: new Set() };
    }
    const poll = (asked: number): void => {
      this.ask(hash);
      this.#timer = setTimeout(poll, askAgainIn(asked), asked + 1);
    };
    if (!this.#timer) poll(0);
  }

  /** Gives true if that is news. */
  answered(hash: string, met: readonly string[]): boolean {
    const known = this.#heard.met;
    if (hash !== this.#heard.key || (known.size === met.length && met.every((name) => known.has(name)))) return false;
    this.#heard.met = new Set(met);
    return true;
  }

  stop(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
  }
}
