import { fromJson } from '../../db/json.js';
import type { Words } from '../../delivery/messages/message.js';
import { aliveOfExpected, describeCount } from '../../detection/detectors/pool.js';
import type { PoolRow } from '../../detection/pools/members.js';
import type { EpisodeReason } from '../../detection/tables.js';
import { distinct, pluck, single, sumOf } from '../../support/collections.js';
import { formatCount } from '../../support/format.js';
import { formatDuration, formatTime, toIso } from '../../support/time.js';
import { JOIN_WINDOW_MS } from '../incidents/clusters.js';
import type { Outlook } from '../threads/outlook.js';
import { NO_OUTLOOK } from '../threads/outlook.js';
import type { Part, Story } from '../threads/story.js';
import { failureLines } from './failures.js';
import type { Sample } from './phrases.js';
import {
  allWith,
  countOfAgents,
  gapLines,
  healthyPhrase,
  labelLines,
  namesLine,
  SAMPLE_NAMES,
  sinceLine,
} from './phrases.js';
import type { Summary } from './titles.js';
import { groupEndTitle, groupTitle, headlineOf, loneEndTitle, loneTitle, troubleTitle } from './titles.js';

/** This many outages within an hour are worth a word. */
const FLAPPING_FROM = 3;
const MAX_POOLS_NAMED = 20;

function partOf({ parts }: Story, reason: EpisodeReason): Part | undefined {
  return parts.find((part) => part.reason === reason);
}

/** `ended` says whether to count outages that are over, as a first message does. */
function summaryOf(story: Story, outlook: Outlook, ended: boolean): Summary {
  const countOf = (part: Part): number => (ended ? part.total : part.down.count + part.settling.count);
  const reasons: Summary['reasons'] = Object.fromEntries(
    story.parts.map((part) => [part.reason, countOf(part)]),
  );
  const silent = partOf(story, 'silence');
  // The outlook counts those in their grace too, and none that has come back.
  reasons.silence = Math.max(0, outlook.silent - (silent?.down.count ?? 0)) + (reasons.silence ?? 0);
  reasons.pool_below_minimum = (reasons.pool_below_minimum ?? 0) + outlook.pools.length;
  return {
    lead: story.lead,
    reasons,
    fired: sumOf(story.parts, 'told'),
    behind: Math.max(story.behind, outlook.behind),
    labels: story.labels,
  };
}

function poolsLines(pools: PoolRow[]): string[] {
  const names = pools.slice(0, MAX_POOLS_NAMED).map((pool) => `${pool.name} ${aliveOfExpected(pool)}`);
  return namesLine('Pools', { names, count: pools.length });
}

function flappingLines({ lead, recentEpisodes }: Story): string[] {
  if (lead.episodeCount > 1)
    return [`It is flapping: ${formatCount(lead.episodeCount)} outages since ${formatTime(lead.since)}.`];
  return recentEpisodes >= FLAPPING_FROM
    ? [`It has been flapping: ${formatCount(recentEpisodes)} outages within an hour.`]
    : [];
}

/** What is said of the outage that the title names. */
function leadLines(story: Story): string[] {
  const { lead, episode, pools } = story;
  const pool = pools.find(({ key, belowSince }) => key === lead.poolKey && belowSince !== null);
  return [
    ...distinct([pool ? describeCount(pool) : lead.detail]),
    sinceLine(lead.reason, episode.failedAt ?? episode.since),
    ...gapLines(episode),
    ...flappingLines(story),
  ];
}

function groupSinceLines(story: Story, reason: EpisodeReason): string[] {
  const part = partOf(story, reason);
  const isSpread = part !== undefined && part.to - part.from > JOIN_WINDOW_MS;
  const since = sinceLine(reason, part?.from ?? story.silentFrom);
  return [
    isSpread ? `${since} The last began at ${formatTime(part.to)}.` : since,
    ...gapLines(story.episode),
  ];
}

/** Names what is down, apart from pools and failures, which have lines of their own. */
function downLines(story: Story, summary: Summary, outlook: Outlook, silentHeading: string): string[] {
  const { kind, reason: main } = headlineOf(summary);
  const silent = partOf(story, 'silence');
  const count = Math.max(outlook.silent, silent?.down.count ?? 0);
  const names = silent?.down.names.length ? silent.down.names : outlook.names;
  const isInTitle = (reason: EpisodeReason, down: Sample): boolean =>
    kind !== 'group' && reason === story.lead.reason && down.names.every((name) => name === story.lead.name);
  const others = story.parts.filter(
    ({ reason, down }) =>
      ['never_seen', 'missed_run', 'overrun'].includes(reason) && !isInTitle(reason, down),
  );
  return [
    ...(isInTitle('silence', { names, count }) ? [] : namesLine(silentHeading, { names, count })),
    ...others.flatMap(({ reason, down }) => {
      if (reason === main && kind === 'group') return namesLine(silentHeading, down);
      return down.count === 1
        ? [`${loneTitle(single(down.names), reason)}.`]
        : namesLine(groupTitle(down.count, reason), down);
    }),
  ];
}

function merged(parts: Part[], standing: 'down' | 'settling' | 'removed'): Sample {
  const samples = pluck(parts, standing);
  return {
    names: samples.flatMap(({ names }) => names).slice(0, SAMPLE_NAMES),
    count: sumOf(samples, 'count'),
  };
}

function troubleLines(story: Story, summary: Summary, outlook: Outlook, silentHeading = 'Down'): string[] {
  const { kind, reason } = headlineOf(summary);
  const { lead } = story;
  const isNamed = kind !== 'group';
  const pools = [...story.pools, ...outlook.pools].filter(
    ({ key, belowSince }) => belowSince !== null && !(isNamed && key === lead.poolKey),
  );
  return [
    ...(isNamed ? leadLines(story) : []),
    ...poolsLines(pools),
    ...failureLines(story.failures.filter(({ name }) => !(isNamed && name === lead.name))),
    ...downLines(story, summary, outlook, silentHeading),
    ...(isNamed ? [] : groupSinceLines(story, reason)),
    ...story.notes,
    ...(kind === 'lone' ? labelLines(fromJson(lead.labels)) : []),
  ];
}

/** While some are still in their grace, the title says only that they are silent. */
function countingTitle(
  story: Story,
  summary: Summary,
  { fleet, healthy }: Outlook,
  isUnsure: boolean,
): string {
  const { kind, reason, count } = headlineOf(summary);
  const [cause] = Object.keys(summary.labels);
  const isWide = count > 1 && (kind === 'pool' || (kind === 'group' && reason === 'silence'));
  const others =
    isWide && cause === healthy?.name && healthy?.values.length
      ? `; ${healthyPhrase(healthy.name, healthy.values)}`
      : '';
  const { from = story.silentFrom, to = from } = partOf(story, 'silence') ?? {};
  if (kind !== 'group' || reason !== 'silence' || !isUnsure || fleet === 0 || to - from > JOIN_WINDOW_MS)
    return troubleTitle(summary) + others;
  const since = `${toIso(from).slice(11, 16)} UTC`;
  return `${formatCount(count)} of ${formatCount(Math.max(fleet, count))} agents silent since ${since}${allWith(summary.labels)}${others}`;
}

export function firstWords(story: Story, outlook: Outlook): Words {
  const summary = summaryOf(story, outlook, true);
  const total = sumOf(story.parts, 'total');
  const over = total - merged(story.parts, 'down').count;
  const ended =
    over === total
      ? 'This has already ended.'
      : `Of these, ${formatCount(over)} already came back or were removed.`;
  return {
    title: countingTitle(story, summary, outlook, true),
    lines: [...(over > 0 ? [ended] : []), ...troubleLines(story, summary, outlook)],
  };
}

export function updateWords(story: Story, outlook: Outlook): Words {
  const summary = summaryOf(story, outlook, false);
  const { reason } = headlineOf(summaryOf(story, outlook, true));
  const main = partOf(story, reason);
  const total =
    (main?.total ?? 0) + (reason === 'silence' ? Math.max(0, outlook.silent - (main?.down.count ?? 0)) : 0);
  const isRecovering = main !== undefined && main.back > 0 && total > 1;
  const lines = [
    ...namesLine('Newly confirmed', story.newlyDown),
    ...troubleLines(
      story,
      isRecovering ? summaryOf(story, outlook, true) : summary,
      outlook,
      isRecovering ? 'Still missing' : 'Down',
    ),
    ...namesLine('Back, but not yet stable', merged(story.parts, 'settling')),
    ...(isRecovering ? [] : namesLine('Back', story.newlyBack)),
    ...namesLine('Removed', merged(story.parts, 'removed')),
  ];
  const title = isRecovering
    ? groupEndTitle(reason, { total, back: main.back, removed: main.removed.count }, summary.labels)
    : countingTitle(story, summary, outlook, outlook.awaited > 0);
  return { title, lines };
}

export function lastWords(story: Story): Words {
  const { lead, episode, parts } = story;
  const summary = summaryOf(story, NO_OUTLOOK, true);
  // What was only counted may still be missing, so the title is about what the channel was told of.
  const told = parts.filter((part) => part.told > 0);
  const isGroup = headlineOf(summary).kind !== 'parent' && sumOf(told, 'told') > 1;
  const main =
    told.find(({ reason, total }) => reason === 'silence' && total > 1) ??
    (isGroup ? told.find(({ total }) => total > 1) : undefined);
  const isNamed = !main || headlineOf(summary).kind === 'parent';
  const lastedMs = Math.max(story.endedAt - Math.min(...pluck(told, 'from')), episode.silentMs);
  const isLone = sumOf(parts, 'total') === 1;
  const back =
    sumOf(
      parts.filter(({ reason }) => reason !== 'pool_below_minimum'),
      'back',
    ) - Number(lead.poolKey === null && lead.endReason === 'heartbeat');
  return {
    title: isNamed
      ? loneEndTitle(lead.name, lead.endReason)
      : groupEndTitle(
          main.reason,
          { total: main.total, back: main.back, removed: main.removed.count },
          summary.labels,
        ),
    lines: [
      `The outage lasted ${formatDuration(lastedMs)}.`,
      ...(isNamed && lead.episodeCount > 1
        ? [`It was flapping, and went down ${formatCount(lead.episodeCount)} times.`]
        : []),
      ...(isNamed && back > 0 ? [`Back with it: ${countOfAgents(back)}.`] : []),
      ...namesLine('Still missing', merged(parts, 'down')),
      ...(isLone ? [] : namesLine('Removed', merged(parts, 'removed'))),
      ...poolsLines(story.pools),
      ...failureLines(story.failures).map((line) => `Before that, ${line}`),
      ...(isLone ? labelLines(fromJson(lead.labels)) : []),
    ],
  };
}

/** The story is that of the outages which nobody has acknowledged or silenced. */
export function reminderWords(story: Story, now: number): Words {
  const summary = summaryOf(story, NO_OUTLOOK, false);
  const { kind, reason, count } = headlineOf(summary);
  const { episode } = story;
  const since = kind === 'group' ? (partOf(story, reason)?.from ?? now) : (episode.failedAt ?? episode.since);
  const lasted = formatDuration(Math.max(0, now - since));
  const who = kind === 'lone' ? `${story.lead.name} is` : `${countOfAgents(count)} are`;
  const isPlain = reason === 'silence' && kind !== 'parent';
  return {
    title: `Reminder: ${isPlain ? `${who} still down after ${lasted}` : `${troubleTitle(summary)}, unresolved for ${lasted}`}`,
    lines: [...troubleLines(story, summary, NO_OUTLOOK), 'Acknowledge it to stop these reminders.'],
  };
}
