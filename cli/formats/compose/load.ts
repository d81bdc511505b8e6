import { dirname, join, relative, resolve } from "node:path";
import * as z from "zod";
import { mapValues, own } from "../../../core/util/records.ts";
import { Text } from "../../../core/validation/scalars.ts";
import { parseYaml } from "../../input/parse-yaml.ts";
import { type Disk, readTextIfThere } from "../../input/read-files.ts";
import { type Place, warnOfOthers } from "../format.ts";
import { interpolated, readEnvFile, type Variables } from "../interpolate.ts";
import { merge, without } from "./merge.ts";
import { ComposeFile, longOr, type Service, Texts } from "./schema.ts";

/** A file with all that it extends and includes, and where each of its services stands. */
export type Loaded = { file: ComposeFile; places: Record<string, Place> };

/** `folder` is where relative paths start. Without `variables`, none is filled in. `budget` ends loops of files. */
type Context = { folder: string; variables: Variables | undefined; disk: Disk; budget: { files: number } };

const Extends = longOr("service", z.strictObject({ service: Text, file: Text.optional() }));
const Include = z.array(longOr("path", z.looseObject({ path: Texts })));

/** The same files, as seen from another folder. */
function rebased(file: ComposeFile, from: string, to: string): ComposeFile {
  const move = (path: string): string => (/^[/~]/.test(path) ? path : `./${relative(to, resolve(from, path))}`);
  const services = mapValues(file.services, (service) => ({
    ...service,
    env_file: service.env_file?.map((entry) => ({ ...entry, path: move(entry.path) })) ?? [],
    volumes: (service.volumes ?? []).map((mount) => {
      if (mount.short) return { ...mount, short: mount.short.replace(/^\.[^:]*/, move) };
      return mount.type === "bind" && mount.source ? { ...mount, source: move(mount.source) } : mount;
    }),
  }));
  const configs = mapValues(file.configs ?? {}, (one) => (one?.file ? { ...one, file: move(one.file) } : one));
  return { ...file, services, configs };
}

function loadOther(path: string, place: Place, context: Context, ownVariables: boolean): Loaded | undefined {
  if (--context.budget.files < 0) return place.refuse("leads to more than 100 files, or round in a circle");
  const name = resolve(context.folder, path);
  const text = readTextIfThere(name, context.disk);
  const [source] = text === undefined ? [] : parseYaml({ name, text });
  if (!source) return place.refuse(`${name} is not there`);
  const folder = dirname(name);
  const given = context.variables;
  const variables =
    given && ownVariables ? { ...readEnvFile(join(folder, ".env"), given, context.disk), ...given } : given;
  const loaded = load([place.elsewhere(source)], { ...context, folder, variables });
  return loaded && { ...loaded, file: rebased(loaded.file, folder, context.folder) };
}

function extended(name: string, file: ComposeFile, top: Place, context: Context, trail: string[] = []): Service {
  const { extends: written, ...service } = own(file.services, name) ?? {};
  const place = top.at("services", name, "extends");
  const base = written === undefined ? undefined : place.parse(Extends, written);
  if (!base) return service;
  if (trail.includes(name) || trail.length > 100) return place.refuse("goes round in a circle") ?? service;
  const home = base.file === undefined ? file : loadOther(base.file, place, context, false)?.file;
  if (!home) return service;
  const found = own(home.services, base.service);
  if (!found) return place.refuse(`there is no service ${base.service}`) ?? service;
  const inherited = home === file ? extended(base.service, file, top, context, [...trail, name]) : found;
  const resets = top.source.resets.filter(([, owner]) => owner === name).map((path) => path.slice(2));
  return merge(resets.reduce(without, inherited), service);
}

function warnOfTop(file: ComposeFile, place: Place): void {
  warnOfOthers(file, Object.keys(ComposeFile.shape), place);
  for (const kind of ["secrets", "configs"] as const) {
    const known = ["name", "external", "labels", "file", "content", "environment"];
    for (const [name, declared] of Object.entries(file[kind] ?? {}))
      warnOfOthers(declared, known, place.at(kind, name));
  }
  for (const kind of ["volumes", "networks"] as const) {
    for (const [name, declared] of Object.entries(file[kind] ?? {})) {
      const usual = ["local", "bridge"].includes(String(declared?.driver)) ? ["driver"] : [];
      const instead = "it is made with podman's defaults, unless the device has it already";
      warnOfOthers(declared, ["name", "external", "labels", ...usual], place.at(kind, name), instead);
    }
  }
}

/** Merges the files in their order. Gives nothing if one of them was refused. */
export function load(places: readonly Place[], context: Context): Loaded | undefined {
  const whole: Loaded = { file: { services: {} }, places: {} };
  let isWhole = true;
  for (const place of places) {
    const { value, resets } = place.source;
    const file = place.parse(ComposeFile, context.variables ? interpolated(value, context.variables, place) : value);
    isWhole &&= file !== undefined;
    if (!file) continue;
    warnOfTop(file, place);
    for (const [i, entry] of (place.at("include").parse(Include, file.include ?? []) ?? []).entries()) {
      warnOfOthers(entry, ["path"], place.at("include", i), "its paths and .env are those of its own folder");
      for (const path of entry.path) {
        const other = loadOther(path, place.at("include", i), context, true);
        whole.file = merge(whole.file, without(other?.file ?? { services: {} }, ["name"]));
        whole.places = { ...other?.places, ...whole.places };
      }
    }
    const services = mapValues(file.services, (_, name) => extended(name, file, place, context));
    whole.file = merge(resets.reduce(without, whole.file), { ...file, services });
    whole.places = { ...mapValues(services, (_, name) => place.at("services", name)), ...whole.places };
  }
  return isWhole ? whole : undefined;
}
