import type { Labels } from '../../agents/labels.js';
import { TROUBLES } from '../../detection/detectors/index.js';
import type { EpisodeRow } from '../../detection/episodes/episodes.js';
import type { EpisodeReason } from '../../detection/tables.js';
import { single } from '../../support/collections.js';
import { formatCount, formatLabels } from '../../support/format.js';
import { formatDuration, formatTime } from '../../support/time.js';

/** Some names out of a group. */
export interface Sample {
  names: string[];
  count: number;
}

export const SAMPLE_NAMES = 10;
export const NOBODY: Sample = { names: [], count: 0 };

export function formatSample({ names, count }: Sample): string {
  return names.join(', ') + (count > names.length ? ` and ${formatCount(count - names.length)} more` : '');
}

/** A line such as "Down: a, b.", or none if there is nobody to name. */
export function namesLine(heading: string, sample: Sample): string[] {
  return sample.names.length > 0 ? [`${heading}: ${formatSample(sample)}.`] : [];
}

export function allWith(labels: Labels): string {
  return Object.keys(labels).length > 0 ? `, all ${formatLabels(labels)}` : '';
}

export function countOfAgents(count: number): string {
  return `${formatCount(count)} ${count === 1 ? 'agent' : 'agents'}`;
}

export function sinceLine(reason: EpisodeReason, time: number): string {
  return `${TROUBLES[reason].since} ${formatTime(time)}.`;
}

export function gapLines({ gapMs }: EpisodeRow): string[] {
  if (gapMs === null) return [];
  if (gapMs < 0) return ['The clock stepped back during this silence, which was allowed for.'];
  return [`Stillhere was not watching for ${formatDuration(gapMs)} of that time, which was not counted.`];
}

export function labelLines(labels: Labels): string[] {
  return Object.keys(labels).length > 0 ? [`Labels: ${formatLabels(labels)}`] : [];
}

const MAX_HEALTHY_NAMED = 5;
const list = new Intl.ListFormat('en-GB');

/** Such as "zones a and c are healthy". A name with no regular plural is left as it is. */
export function healthyPhrase(name: string, values: string[]): string {
  if (values.length === 1) return `${name} ${single(values)} is healthy`;
  const names = /^[a-z]*[a-gi-rt-w]$/.test(name) ? `${name}s` : name;
  const named = values.slice(0, MAX_HEALTHY_NAMED);
  const more = values.length - named.length;
  return `${names} ${list.format(more > 0 ? [...named, `${formatCount(more)} more`] : named)} are healthy`;
}

/** The rest of a group that the named one is in. */
export function without({ names, count }: Sample, name: string): Sample {
  return { names: names.filter((each) => each !== name), count: count - 1 };
}
