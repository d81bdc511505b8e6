/**
 * Decides whether a device is online. Any of the signals below can be lost, repeated or late.
 *
 * - A fresh report proves that the device is online. A report is fresh if its epoch was granted after the connection
 *   was last thought to have ended, because only a live agent can have learned that epoch.
 * - A last will marks the device offline, unless a later connection has reported since.
 * - The broker's presence events decide only for a device that has no last will: one that runs the agent of release
 *   0.1.0, or has never reported.
 */

import * as z from "zod";
import type { ReportMessage } from "../protocol/status.ts";
import type { StoredStatus } from "./device-status.ts";

/** `version` and `timestamp` come from the broker, and order its events. */
const PresenceEvent = z.object({ online: z.boolean(), version: z.number(), timestamp: z.number() });
export type PresenceEvent = z.infer<typeof PresenceEvent>;

export const Presence = PresenceEvent.extend({
  /** When `online` last changed, by the control plane's clock. */
  since: z.number(),
  /** The nonce of the connection that last reported, if that connection has a last will. */
  will: z.string().optional(),
});
export type Presence = z.infer<typeof Presence>;

/**
 * Two events that are at most this far apart are ordered by `version`, and others by `timestamp`. IoT Core resets a
 * client's version once it has been offline for about an hour, so the versions of distant events cannot be compared.
 */
const versionsComparableMs = 10 * 60_000;

function withOnline(presence: Presence | undefined, online: boolean, now: number): Presence {
  return presence?.online === online ? presence : { version: -1, timestamp: 0, ...presence, online, since: now };
}

/** Reports that are still in flight under the current grant no longer prove that the device is online. */
function withEndedGrant(status: StoredStatus): StoredStatus {
  return status.grant && !status.grant.ended ? { ...status, grant: { ...status.grant, ended: true } } : status;
}

export function markedOffline(status: StoredStatus, now: number): StoredStatus {
  return withEndedGrant({ ...status, presence: withOnline(status.presence, false, now) });
}

export function withFreshReport(status: StoredStatus, { nonce, will }: ReportMessage, now: number): StoredStatus {
  return { ...status, presence: { ...withOnline(status.presence, true, now), will: will ? nonce : undefined } };
}

export function withWill(status: StoredStatus, nonce: string, now: number): StoredStatus {
  const { presence, grant } = status;
  const ended = grant?.nonce === nonce ? withEndedGrant(status) : status;
  const isLatest = nonce === (presence?.will ?? grant?.nonce);
  return isLatest && presence?.online ? { ...ended, presence: withOnline(presence, false, now) } : ended;
}

function isNewer(event: PresenceEvent, known: PresenceEvent): boolean {
  const elapsed = event.timestamp - known.timestamp;
  // The connect and disconnect events of one connection have the same version, and the disconnect is the later one.
  const byVersion = event.version - known.version || Number(known.online) - Number(event.online);
  return (Math.abs(elapsed) > versionsComparableMs ? elapsed : byVersion) > 0;
}

export function withPresenceEvent(status: StoredStatus, event: PresenceEvent, now: number): StoredStatus {
  const known = status.presence;
  if (known && (known.will !== undefined || !isNewer(event, known))) return status;
  const next = { ...status, presence: { ...event, since: now } };
  return event.online ? next : withEndedGrant(next);
}
