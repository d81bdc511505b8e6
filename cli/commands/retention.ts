import { errorMessage, ValidationError } from "../../core/util/errors.ts";
import { limits } from "../../core/util/limits.ts";
import { plural } from "../../core/util/text.ts";
import { parseDuration } from "../../core/validation/units.ts";
import { exitCodes } from "../../terminal/exit-codes.ts";
import { Client } from "../client/client.ts";
import { printValue, warn } from "../output/print.ts";
import type { CommonOptions } from "../program/options.ts";

const dayMs = 86_400_000;

/** The control plane enforces the minimum too, but it does not know what was typed. */
function parseRetention(text: string): number | null {
  if (text === "forever") return null;
  let retentionMs: number;
  try {
    retentionMs = parseDuration(text);
  } catch (error) {
    throw new ValidationError(`${errorMessage(error)}; "forever" keeps the whole history`);
  }
  if (retentionMs >= limits.minRetentionMs) return retentionMs;
  const rule = `the history must be kept for at least ${limits.minRetentionMs / dayMs} days`;
  throw new ValidationError(
    Number(text) * dayMs >= limits.minRetentionMs
      ? `${text} is read as seconds, and ${rule}; for days, write ${text}d`
      : `${text} is too short: ${rule}`,
  );
}

function describePeriod(retentionMs: number | null): string {
  if (retentionMs === null) return "forever";
  const counts = {
    day: Math.floor(retentionMs / dayMs),
    hour: Math.floor(retentionMs / 3_600_000) % 24,
    minute: Math.floor(retentionMs / 60_000) % 60,
    second: Math.floor(retentionMs / 1000) % 60,
  };
  const parts = Object.entries(counts).flatMap(([unit, count]) => (count > 0 ? plural(count, unit) : []));
  return `for ${parts.join(" ")}`;
}

export async function run(options: CommonOptions & { dryRun?: boolean }, duration?: string): Promise<number> {
  const wanted = duration === undefined ? undefined : parseRetention(duration);
  const client = await Client.open(options);
  const { retentionMs: current } = await client.call("query/retention", {});
  if (wanted && wanted < (current ?? Number.POSITIVE_INFINITY)) {
    const cutoff = `${new Date(Date.now() - wanted).toISOString().slice(0, 16)}Z`;
    warn(
      `the history has been kept ${describePeriod(current)}; whatever it has from before ${cutoff} ${options.dryRun ? "would" : "will"} be deleted for good`,
    );
  }
  if (wanted !== undefined && !options.dryRun) await client.call("retention", { retentionMs: wanted });
  const retentionMs = wanted === undefined ? current : wanted;
  const verb = wanted !== undefined && options.dryRun ? "would be" : "is";
  printValue(options.output, { retentionMs }, () => [`the history ${verb} kept ${describePeriod(retentionMs)}`]);
  return exitCodes.done;
}
