import type { Labels } from '../../agents/labels.js';
import { TROUBLES } from '../../detection/detectors/index.js';
import type { EndReason, EpisodeReason } from '../../detection/tables.js';
import { EPISODE_REASONS } from '../../detection/tables.js';
import { formatCount } from '../../support/format.js';
import type { Tally } from '../tables.js';
import { allWith, countOfAgents } from './phrases.js';

/** What a title is made from, for a whole incident or for one channel's part of it. */
export interface Summary extends Pick<Tally, 'reasons' | 'fired' | 'behind'> {
  /** The outage that it would be named after. */
  lead: { name: string; reason: EpisodeReason };
  labels: Labels;
}

/** What a title is about: the lead alone, the lead with those that it stands in for, or all that have one reason. */
export interface Headline {
  kind: 'lone' | 'parent' | 'pool' | 'group';
  reason: EpisodeReason;
  count: number;
}

export function headlineOf({ lead, reasons, behind }: Summary): Headline {
  const countOf = (reason: EpisodeReason): number => reasons[reason] ?? 0;
  const [pools, silent] = [countOf('pool_below_minimum'), countOf('silence')];
  const agents = EPISODE_REASONS.reduce((sum, reason) => sum + countOf(reason), -pools);
  const isPool = lead.reason === 'pool_below_minimum';
  if (!isPool && behind > 0 && behind + 1 >= agents)
    return { kind: 'parent', reason: lead.reason, count: behind };
  if (isPool && pools === 1)
    return silent > 1
      ? { kind: 'pool', reason: lead.reason, count: silent }
      : { kind: 'lone', reason: lead.reason, count: 1 };
  // Silent agents are the cause of whatever else is wrong, however few they are.
  const commonest = EPISODE_REASONS.reduce((a, b) => (countOf(b) > countOf(a) ? b : a), lead.reason);
  const reason = silent > 1 || lead.reason === 'silence' ? 'silence' : commonest;
  return { kind: countOf(reason) > 1 ? 'group' : 'lone', reason, count: countOf(reason) };
}

export function loneTitle(name: string, reason: EpisodeReason): string {
  return `${name} ${TROUBLES[reason].one}`;
}

export function groupTitle(count: number, reason: EpisodeReason): string {
  return `${formatCount(count)} ${TROUBLES[reason].noun} ${TROUBLES[reason].many}`;
}

export function troubleTitle(summary: Summary): string {
  const { kind, reason, count } = headlineOf(summary);
  const lead = loneTitle(summary.lead.name, summary.lead.reason);
  if (kind === 'parent') return `${lead}, with ${countOfAgents(count)} behind it`;
  if (kind === 'pool') return `${lead}, with ${countOfAgents(count)} silent${allWith(summary.labels)}`;
  if (kind === 'lone') return lead;
  return groupTitle(count, reason) + (reason === 'pool_below_minimum' ? '' : allWith(summary.labels));
}

export function loneEndTitle(name: string, endReason: EndReason | null, isDownAgain = false): string {
  if (isDownAgain) return `${name} came back, but is down again`;
  return `${name} ${endReason === 'unregistered' ? 'was removed' : 'is back'}`;
}

/** "Back" is said only of those that reported. */
export function groupEndTitle(
  reason: EpisodeReason,
  counts: { total: number; back: number; removed: number; downAgain?: number },
  labels: Labels,
): string {
  const { total, back, removed, downAgain = 0 } = counts;
  const all = `${formatCount(total)} ${TROUBLES[reason].noun}`;
  const suffix = reason === 'pool_below_minimum' ? '' : allWith(labels);
  if (downAgain > 0)
    return `${formatCount(back)} of ${all} came back, but ${formatCount(downAgain)} ${downAgain === 1 ? 'is' : 'are'} down again${suffix}`;
  if (removed === total) return `All ${all} were removed${suffix}`;
  if (back + removed === total) return `All ${all} are ${removed > 0 ? 'back or removed' : 'back'}${suffix}`;
  const [count, what] =
    back > 0
      ? [back, back === 1 ? 'is back' : 'are back']
      : [removed, removed === 1 ? 'was removed' : 'were removed'];
  return `${formatCount(count)} of ${all} ${what}${suffix}`;
}

/** For an incident that has ended. */
export function incidentEndTitle(summary: Summary & Pick<Tally, 'back' | 'removed'>): string {
  const { lead, reasons, back, removed, labels } = summary;
  const total = reasons[lead.reason] ?? 0;
  const isMixed = EPISODE_REASONS.some((reason) => reason !== lead.reason && (reasons[reason] ?? 0) > 0);
  if (isMixed) return `Resolved: ${troubleTitle(summary)}`;
  if (total === 1) return loneEndTitle(lead.name, removed > 0 ? 'unregistered' : 'heartbeat');
  return groupEndTitle(lead.reason, { total, back, removed }, labels);
}
