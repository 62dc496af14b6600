import { fromJson } from '../../db/json.js';
import type { EpisodeReason } from '../../detection/tables.js';
import { pluck } from '../../support/collections.js';
import { digestOf } from '../../support/digest.js';
import { SECOND } from '../../support/time.js';
import type { WatchedTime } from '../../time/watched-time.js';
import type { Step } from '../outages/review.js';
import type { PagingSettings } from '../settings.js';
import { JOIN_WINDOW_MS, MOMENT_MS } from './clusters.js';
import type { IncidentRow } from './incidents.js';

/** Failures come when they are reported, so those of one cause are further apart. */
const BURST_WINDOW_MS = 10 * SECOND;
/** This many incidents of one kind, each within that window of the last, have one cause even if nothing shows which. */
const BURST_SIZE = 5;

/**
 * What outages with no silent agent behind them must have in common to be told together: the same hold that let them
 * go, the same labels and error, or the same deadline and the same channels to hear of it.
 */
export function originOf({ outage, episode }: Step, settings: PagingSettings): string | null {
  const { reason, since, graceMs, detail } = episode;
  if (reason === 'failure') return digestOf([reason, outage.labels, detail]);
  if (outage.releasedFrom !== null) return `released from ${outage.releasedFrom}`;
  if (reason === 'silence') return null;
  const audience = pluck(settings.subscribersOf(fromJson(outage.labels)), 'channelId').toSorted();
  return digestOf([reason, reason === 'missed_run' ? [since, graceMs] : [], audience]);
}

export function burstOrigin(reason: EpisodeReason): string {
  return `burst of ${reason}`;
}

/**
 * The incident that another outage of this origin has only just joined. It is bounded, so that a steady trickle cannot
 * hide in it, and takes no more once someone has acknowledged it.
 */
export function withOrigin(
  incidents: IncidentRow[],
  reason: EpisodeReason,
  origin: string | null,
  { now, steady }: WatchedTime,
): IncidentRow | undefined {
  if (origin === null) return undefined;
  const windowMs = reason === 'failure' || origin === burstOrigin(reason) ? BURST_WINDOW_MS : MOMENT_MS;
  return incidents
    .filter(
      (incident) =>
        incident.origin === origin && incident.firingCount > 0 && incident.acknowledgedAt === null,
    )
    .find(({ joinedAt, openedAt }) => steady - joinedAt <= windowMs && now - openedAt <= JOIN_WINDOW_MS);
}

/** Whether the incidents of this kind that have just opened, and the given number still to open, make a burst. */
export function isBurst(
  incidents: IncidentRow[],
  reason: EpisodeReason,
  toOpen: number,
  steady: number,
): boolean {
  const recent = incidents.filter(
    (incident) =>
      incident.reason === reason && incident.firingCount > 0 && steady - incident.joinedAt <= BURST_WINDOW_MS,
  );
  return recent.length + toOpen >= BURST_SIZE;
}
