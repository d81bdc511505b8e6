/**
 * Judges the rollouts of a release scenario by what podman really ran, and when. It uses none of the product's rollout
 * code, and does not read what a report says.
 *
 * A gateway has proved a container once a message has left the gateway while that container had been running, healthy
 * and without a restart, for the soak time. No control plane can know more than that.
 */

import type { Change } from "../../core/catalog/change.ts";
import type { Deployment } from "../../core/documents/deployment/deployment.ts";
import { secretName } from "../actions/change-requests.ts";
import type { Command } from "../actions/operator.ts";
import { type Policy, releaseDeployment, releaseWorkload } from "../actions/releases.ts";
import type { FakeContainer } from "../device/fake-podman.ts";
import type { Gateway } from "../device/gateway.ts";
import { isMissing, kindOf, programOf } from "../device/programs.ts";
import type { World } from "../world.ts";
import type { Problem } from "./convergence.ts";
import { Waves } from "./waves.ts";

/** An agent's timer starts when it removes the old container, which can be this long before it creates the new one. */
const replacementMs = 5000;

const isBad = (image: string): boolean => kindOf(image) !== "service";
const secretOf = ({ secrets }: FakeContainer): string => Object.values(secrets)[0] ?? "";

export class ReleaseOracle {
  readonly #images: Waves;
  readonly #secrets: Waves;
  /** Pairs of a gateway and an image or a secret's value. */
  readonly #proofs = new Set<string>();
  /** The gateways that a bad release has been granted to. */
  readonly #exposed = new Set<string>();
  /** Pairs of a gateway and an image that it may have confirmed, although the image is bad. */
  readonly #confirmable = new Set<string>();
  #hadOutage = false;

  constructor(
    private readonly world: World,
    private readonly policy: Policy,
    private readonly isCalm: boolean,
  ) {
    const shared = {
      sim: world.sim,
      waves: policy.waves,
      hasProved: (device: string, value: string) => this.#proofs.has(`${device} ${value}`),
      mayFail: (device: string) => this.#mayFail(device),
    };
    this.#images = new Waves({ ...shared, subject: "image", isExcused: () => false });
    this.#secrets = new Waves({ ...shared, subject: "secret", isExcused: shared.mayFail });
    world.commitListeners.add((change, command) => this.#committed(change, command));
    for (const gateway of world.gateways) {
      this.#watch(gateway);
      if (policy.confirmWithinMs) this.#watchLateConfirmation(gateway, policy.confirmWithinMs);
    }
  }

  get isRollingOut(): boolean {
    return this.#images.isRunning || this.#secrets.isRunning;
  }

  outageBegan(): void {
    this.#hadOutage = true;
  }

  /** Returns what keeps the fleet from being where its rollouts should have left it. */
  findProblem(): Problem | undefined {
    const { gateways } = this.world;
    // A rollout waits for as long as every gateway that it has yet to admit is out of reach.
    if (this.isRollingOut && !gateways.some(({ isCutOff }) => isCutOff))
      return ["rolloutsEnd", "a rollout is still running"];
    if (gateways.some(({ name, isCutOff }) => isCutOff && this.#images.isWaitingFor(name)))
      return ["rolloutsEnd", "a rollout is still waiting for a gateway that its release has cut off"];
    return gateways.map((gateway) => this.#checkGateway(gateway)).find(Boolean);
  }

  /** An outage longer than `confirmWithin` makes a gateway revert even a good release, as the manual says. */
  #mayFail(device: string): boolean {
    const reverts = this.world.gateways.find(({ name }) => name === device)?.oracle.reverts;
    return !this.isCalm || this.#exposed.has(device) || (this.#hadOutage && reverts?.hasEverReverted === true);
  }

  #committed(change: Change, command: Command | undefined): void {
    const { request, secretValue = "" } = command ?? {};
    if (request?.type === "set-secret" && !change.rollouts) this.#secrets.settle(secretValue);
    for (const step of change.rollouts ?? []) {
      const waves = step.key === `${releaseDeployment}/secret/${secretName}` ? this.#secrets : this.#images;
      const applied = request?.type === "apply" ? (request.documents[0] as Deployment) : undefined;
      if (step.event === "started") waves.start(applied?.workloads[releaseWorkload]?.image ?? secretValue);
      else waves.step(change, step);
    }
    for (const { name } of this.world.gateways) {
      const image = this.#images.grantedTo(name);
      if (image && isBad(image)) this.#exposed.add(name);
    }
  }

  #watch({ name, podman, heardListeners }: Gateway): void {
    const { sim } = this.world;
    const startedAt = new WeakMap<FakeContainer, number>();
    podman.listeners.add((event, container) => {
      if (event === "start" || event === "restart") startedAt.set(container, sim.scheduler.now);
      if (event !== "create") return;
      const { image } = container.inputs;
      if (!this.#images.wasEverGranted(name, image) || !this.#secrets.wasEverGranted(name, secretOf(container)))
        sim.fail("canary", `${name} created ${image} with an image or a secret that no wave has granted to it`);
    });
    heardListeners.add(() => {
      for (const container of podman.of(releaseWorkload)) {
        const { state, inputs } = container;
        const ranMs = sim.scheduler.now - (startedAt.get(container) ?? Number.POSITIVE_INFINITY);
        if (state !== "running" || programOf(inputs.image).sick || ranMs < this.policy.soakMs) continue;
        this.#proofs.add(`${name} ${inputs.image}`).add(`${name} ${secretOf(container)}`);
      }
    });
  }

  /**
   * A gateway shortens the soak when only a quarter of `confirmWithin` is left. If reboots and other changes have kept a
   * bad release from showing its defect until then, the gateway has no reason to revert it.
   */
  #watchLateConfirmation({ name, podman, heardListeners }: Gateway, withinMs: number): void {
    const { scheduler } = this.world.sim;
    const firstCreatedAt = new Map<string, number>();
    const crashed = new Set<string>();
    podman.listeners.add((event, { inputs: { image } }) => {
      if (event === "create" && !firstCreatedAt.has(image)) firstCreatedAt.set(image, scheduler.now);
      if (event === "restart") crashed.add(image);
    });
    heardListeners.add(() => {
      for (const { state, inputs } of podman.of(releaseWorkload)) {
        const spentMs = scheduler.now - (firstCreatedAt.get(inputs.image) ?? 0) + replacementMs;
        const seemsGood = state === "running" && !crashed.has(inputs.image) && !programOf(inputs.image).sick;
        if (seemsGood && spentMs >= 0.75 * withinMs) this.#confirmable.add(`${name} ${inputs.image}`);
      }
    });
  }

  #checkGateway({ name, podman, oracle, isCutOff }: Gateway): Problem | undefined {
    const [container] = podman.of(releaseWorkload);
    if (!container) return ["rollbacks", `${name} has no container`];
    const { image, env } = container.inputs;
    const granted = this.#images.grantedTo(name);
    const mustRevert = this.policy.confirmWithinMs && isBad(image) && !this.#confirmable.has(`${name} ${image}`);
    if (mustRevert) return ["reverts", `${name} has not reverted ${image}`];
    if (isCutOff) return undefined;
    const { hasReverted } = oracle.reverts;
    if (hasReverted && !isBad(granted) && this.isCalm && !this.#hadOutage)
      return ["goodReleases", `${name} has reverted ${granted} although nothing was wrong with it`];
    // While an image cannot be pulled, the old container stays as it is.
    if (isMissing(granted)) return undefined;
    if (image !== granted && !hasReverted) return ["rollbacks", `${name} runs ${image} instead of ${granted}`];
    if (secretOf(container) !== this.#secrets.grantedTo(name)) return ["rollbacks", `${name} has the wrong secret`];
    // A gateway that has reverted runs the container that it had stored, with the properties of that time.
    const site = this.world.model.devices.get(name)?.properties.site;
    return env?.SITE === site || hasReverted ? undefined : ["rollbacks", `${name} has an old property`];
  }
}
