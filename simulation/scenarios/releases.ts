import { secretName, sites } from "../actions/change-requests.ts";
import { causeIncident } from "../actions/incidents.ts";
import { causeOutage, outages } from "../actions/outages.ts";
import { applyRelease, type Policy, randomPolicy, releaseDeployment, releaseKinds } from "../actions/releases.ts";
import { ReleaseOracle } from "../oracles/release-oracle.ts";
import type { Simulation } from "../simulation.ts";
import { World } from "../world.ts";

const deviceIncidents = { crash: 3, upgrade: 1, linkLost: 2, powerCut: 1.5, reboot: 1.5 };

class ReleaseScenario {
  readonly #world: World;
  readonly #policy: Policy;
  readonly #oracle: ReleaseOracle;
  /** A calm run has no random faults and no incidents on gateways, so nothing in it excuses a failed good release. */
  readonly #isCalm: boolean;
  #releases = 0;

  constructor(private readonly sim: Simulation) {
    this.#world = new World(sim, sim.random.pick([2, 3, 3]));
    this.#policy = randomPolicy(sim.random);
    this.#isCalm = sim.random.chance(0.6);
    this.#oracle = new ReleaseOracle(this.#world, this.#policy, this.#isCalm);
  }

  async run(): Promise<void> {
    const { sim } = this;
    const { random, scheduler } = sim;
    await this.#setUp();
    sim.faultsDisabled = this.#isCalm;
    await this.#release();
    for (let actions = random.between(1, 5); actions > 0; actions--) {
      await scheduler.sleep(random.spread(1000, 120_000));
      await this.#world.checkPlans();
      await this.#disturb();
    }
    this.#world.endFaults();
    await this.#world.converge(() => this.#oracle.findProblem());
  }

  /** The first revision is applied to an empty fleet, where its rollout completes at once. */
  async #setUp(): Promise<void> {
    const world = this.#world;
    // The fleet was enrolled well before the run, and so before any time that a clock step can go back to.
    this.sim.cloudClockErrorMs = -86_400_000;
    await world.command({ type: "set-secret", name: secretName });
    await world.command(applyRelease("service", 0, this.#policy));
    while (this.#oracle.isRollingOut) await this.sim.scheduler.sleep(1000);
    await world.enrollAll();
    this.sim.cloudClockErrorMs = 0;
    await world.converge();
  }

  async #release(): Promise<void> {
    const kind = this.sim.random.weighted(releaseKinds);
    this.sim.count(`release ${kind}`);
    await this.#world.command(applyRelease(kind, ++this.#releases, this.#policy));
  }

  async #disturb(): Promise<void> {
    const { sim } = this;
    const { random, scheduler } = sim;
    const world = this.#world;
    const gateway = random.pick(world.gateways);
    const weights = { outage: 6, rotate: 2, move: 2, release: 1.5, pause: 1, wrongClock: 1 };
    const action = random.weighted({ ...weights, incident: this.#isCalm ? 0 : 8 });
    sim.count(`during a rollout: ${action}`);
    switch (action) {
      case "outage": {
        const outage = random.weighted(outages);
        if (outage !== "clockStep") this.#oracle.outageBegan();
        return causeOutage(world, outage);
      }
      case "rotate":
        return void (await world.command({ type: "set-secret", name: secretName }));
      case "move":
        return void (await world.command({
          type: "set",
          device: gateway.name,
          properties: { site: random.pick(sites) },
        }));
      case "release":
        return this.#release();
      case "pause":
        await world.command({ type: "rollout", deployment: releaseDeployment, action: "pause" });
        await scheduler.sleep(random.spread(1000, 120_000));
        return void (await world.command({ type: "rollout", deployment: releaseDeployment, action: "resume" }));
      case "wrongClock":
        gateway.clockErrorMs = random.pick([-86_400_000, -600_000, 600_000, 86_400_000]);
        return;
      case "incident":
        return causeIncident(sim, gateway, random.weighted(deviceIncidents));
    }
  }
}

/** A good or a bad release is rolled out in waves, through outages and other changes. */
export function runReleaseScenario(sim: Simulation): Promise<void> {
  return new ReleaseScenario(sim).run();
}
