import { printable } from "../../core/text.ts";
import { applicationOf, type EnrolmentOptions, enrol } from "../enrolment.ts";
import { lockDirectory } from "../state/lock.ts";
import { stateDirectory } from "../state/state-directory.ts";

export async function run(options: EnrolmentOptions): Promise<void> {
  const state = stateDirectory(options.state);
  const enrolled = await state.identity.read();
  if (enrolled) {
    console.error(printable(`To enroll it again, stop the agent and delete ${state.identity.path}.`));
    return console.log(`already enrolled as ${enrolled.name}`);
  }
  const application = await applicationOf(options);
  await lockDirectory(state.path);
  console.log(`enrolled as ${(await enrol(state, application)).name}`);
}
