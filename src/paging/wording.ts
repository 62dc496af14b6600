import type { Labels } from '../agents/labels.js';
import type { Words } from '../delivery/messages/message.js';
import type { Episode } from '../detection/episodes/episodes.js';
import type { EpisodeReason } from '../detection/tables.js';
import { formatCount, formatLabels } from '../support/format.js';
import { formatDuration, toIso, toMs } from '../support/time.js';

/** Some names out of a group. */
export interface Sample {
  names: string[];
  count: number;
}

export const SAMPLE_NAMES = 10;

function allWith(labels: Labels): string {
  return Object.keys(labels).length > 0 ? `, all ${formatLabels(labels)}` : '';
}

export function formatSample({ names, count }: Sample): string {
  return names.join(', ') + (count > names.length ? ` and ${formatCount(count - names.length)} more` : '');
}

const WORDS: Record<EpisodeReason, { one: string; many: string; since: string }> = {
  silence: { one: 'is down', many: 'are down', since: 'Silent since' },
  never_seen: { one: 'has never reported', many: 'have never reported', since: 'Registered at' },
  missed_run: { one: 'missed its run', many: 'missed their runs', since: 'Due at' },
  overrun: { one: 'is running for too long', many: 'are running for too long', since: 'Started at' },
  failure: { one: 'failed', many: 'failed', since: 'Reported at' },
  pool_below_minimum: {
    one: 'is below its minimum',
    many: 'are below their minimum',
    since: 'Below it since',
  },
};

export function sinceLine(reason: EpisodeReason, time: number): string {
  return `${WORDS[reason].since} ${toIso(time).slice(0, 19).replace('T', ' ')} UTC.`;
}

function sinceLineOf({ reason, since }: Episode): string {
  return sinceLine(reason, Date.parse(since));
}

export function incidentTitle(
  firstName: string,
  count: number,
  labels: Labels,
  state: EpisodeReason | 'back',
): string {
  const { one, many } = state === 'back' ? { one: 'is back', many: 'are back' } : WORDS[state];
  return count === 1 ? `${firstName} ${one}` : `${formatCount(count)} agents ${many}${allWith(labels)}`;
}

function gapLines({ gapSeconds }: Episode): string[] {
  if (gapSeconds === null) return [];
  if (gapSeconds < 0) return ['The clock stepped back during this silence, which was allowed for.'];
  return [
    `Stillhere was not watching for ${formatDuration(toMs(gapSeconds))} of that time, which was not counted.`,
  ];
}

function labelLines({ labels }: Episode): string[] {
  return Object.keys(labels).length > 0 ? [`Labels: ${formatLabels(labels)}`] : [];
}

export function loneOutage(episode: Episode): Words {
  return {
    title: incidentTitle(episode.agentName, 1, {}, episode.reason),
    lines: [
      ...(episode.detail ? [episode.detail] : []),
      sinceLineOf(episode),
      ...gapLines(episode),
      ...labelLines(episode),
    ],
  };
}

export function loneRecovery(episode: Episode): Words {
  const removed = episode.endReason === 'unregistered';
  return {
    title: `${episode.agentName} ${removed ? 'was removed' : 'is back'}`,
    lines: [
      `The outage lasted ${formatDuration(toMs(episode.durationSeconds ?? 0))}.`,
      ...labelLines(episode),
    ],
  };
}

export interface Storm {
  /** The channel's first episode of it. */
  first: Episode;
  labels: Labels;
  down: number;
  back: number;
  missing: Sample;
}

/** `silent` includes the agents still in their grace, so that the first message already gives the storm's size. */
export function stormOpening({ first, labels, missing }: Storm, silent: number, fleet: number): Words {
  const since = `${first.lastSeen.slice(11, 16)} UTC`;
  return {
    title:
      first.reason !== 'silence'
        ? incidentTitle(first.agentName, silent, labels, first.reason)
        : `${formatCount(silent)} of ${formatCount(Math.max(fleet, silent))} agents silent since ${since}${allWith(labels)}`,
    lines: [
      `Down: ${formatSample({ names: missing.names, count: silent })}.`,
      sinceLineOf(first),
      ...gapLines(first),
    ],
  };
}

export function stormUpdate({ first, labels, down, back, missing }: Storm, newlyDown: Sample): Words {
  const title =
    back === 0
      ? incidentTitle(first.agentName, down, labels, first.reason)
      : `${formatCount(back)} of ${formatCount(down)} agents are back${allWith(labels)}`;
  const lines = [
    ...(newlyDown.count > 0 ? [`Newly confirmed: ${formatSample(newlyDown)}.`] : []),
    ...(back > 0 ? [`Still missing: ${formatSample(missing)}.`] : []),
    sinceLineOf(first),
  ];
  return { title, lines };
}

export function stormRecovery({ labels, down }: Storm, removed: number, lastedMs: number): Words {
  return {
    title: `All ${formatCount(down)} agents are ${removed > 0 ? 'back or removed' : 'back'}${allWith(labels)}`,
    lines: [
      `The outage lasted ${formatDuration(lastedMs)}.`,
      ...(removed > 0 ? [`Removed: ${formatCount(removed)}.`] : []),
    ],
  };
}

export function reminder(unattended: Sample, reason: EpisodeReason, since: number, now: number): Words {
  const what =
    unattended.count === 1 ? `${formatSample(unattended)} is` : `${formatCount(unattended.count)} agents are`;
  return {
    title: `Reminder: ${what} still down after ${formatDuration(now - since)}`,
    lines: [
      ...(unattended.count > 1 ? [`Down: ${formatSample(unattended)}.`] : []),
      sinceLine(reason, since),
      'Acknowledge it to stop these reminders.',
    ],
  };
}
