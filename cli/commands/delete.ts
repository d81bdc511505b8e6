import { ValidationError } from "../../core/util/errors.ts";
import { checkName } from "../../core/validation/names.ts";
import { type ChangeOptions, submitChange } from "../change/submit.ts";
import { type FileOptions, readDocuments } from "../input/read-documents.ts";

type Options = ChangeOptions & FileOptions & { forceAfter?: number };

export async function run(options: Options, kind: string | undefined, names: string[]): Promise<number> {
  const { force, file, forceAfter: forceAfterMs } = options;
  const placed = options.device !== undefined || options.where !== undefined || options.all === true;
  if (file && !kind) {
    // Where a workload would run makes no difference to its name.
    const documents = await readDocuments({ ...options, fallback: { all: true } });
    const named = (wanted: string): string[] => documents.flatMap(({ kind, name }) => (kind === wanted ? name : []));
    const [deployments, devices] = [named("Deployment"), named("Device")];
    return submitChange(
      { type: "delete", deployments, devices, force, rules: named("DrainRule"), forceAfterMs, ignoreMissing: true },
      options,
    );
  }
  if (file || !kind || names.length === 0)
    throw new ValidationError("say what to delete: deployment NAME, device NAME, or -f FILE");
  if (placed)
    throw new ValidationError("--device, --where and --all go with -f only: a deployment is deleted from every device");
  for (const name of names) checkName(name);
  if (kind.startsWith("drainrule"))
    return submitChange({ type: "delete", deployments: [], devices: [], rules: names }, options);
  const [deployments, devices] = kind.startsWith("device") ? [[], names] : [names, []];
  return submitChange({ type: "delete", deployments, devices, force, forceAfterMs }, options);
}
