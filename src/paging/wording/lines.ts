import { fromJson } from '../../db/json.js';
import { aliveOfExpected, describeCount } from '../../detection/detectors/pool.js';
import type { PoolRow } from '../../detection/pools/members.js';
import type { EpisodeReason } from '../../detection/tables.js';
import { distinct, indexBy, single } from '../../support/collections.js';
import { formatCount } from '../../support/format.js';
import { formatTime } from '../../support/time.js';
import type { HoldReason } from '../holds/hold.js';
import { JOIN_WINDOW_MS } from '../incidents/clusters.js';
import type { Outlook } from '../threads/outlook.js';
import type { Part, Story } from '../threads/story.js';
import { failureLines } from './failures.js';
import { gapLines, labelLines, namesLine, sinceLine, without } from './phrases.js';
import type { Headline, Summary } from './titles.js';
import { groupTitle, headlineOf, loneTitle } from './titles.js';

/** This many outages within an hour are worth a word. */
const FLAPPING_FROM = 3;

const MAX_POOLS_NAMED = 20;

const RELEASE_NOTES: Record<HoldReason, string> = {
  silence: 'A silence held this page back until now.',
  parent: 'This page was held back while its parent was silent too.',
  pool: 'Its pool stood in for it until now.',
};

export function partOf({ parts }: Story, reason: EpisodeReason): Part | undefined {
  return parts.find((part) => part.reason === reason);
}

export function poolsLines(pools: PoolRow[]): string[] {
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
    sinceLine(lead.reason, episode.lastFailedAt ?? episode.failedAt ?? episode.since),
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

/** Names the jobs and agents that are down for a reason other than silence. A new failure has a line of its own. */
function otherLines(story: Story, { kind, reason: main }: Headline, heading: string): string[] {
  return story.parts
    .filter(
      ({ reason }) =>
        reason !== 'silence' &&
        reason !== 'pool_below_minimum' &&
        (reason !== 'failure' || story.failures.length === 0),
    )
    .flatMap(({ reason, down }) => {
      if (kind === 'group' && reason === main && !partOf(story, 'silence')) return namesLine(heading, down);
      if (down.count !== 1) return namesLine(groupTitle(down.count, reason), down);
      const name = single(down.names);
      return kind !== 'group' && name === story.lead.name ? [] : [`${loneTitle(name, reason)}.`];
    });
}

function silentLines(story: Story, { kind }: Headline, outlook: Outlook, heading: string): string[] {
  const { lead } = story;
  const { down } = partOf(story, 'silence') ?? {};
  const isInTitle = kind !== 'group' && lead.reason === 'silence' && lead.state === 'firing';
  const silent = {
    names: down?.count ? down.names : outlook.names,
    count: Math.max(outlook.silent, down?.count ?? 0),
  };
  const ownHeading = down?.count ? heading : 'Silent';
  return namesLine(
    kind === 'parent' && heading === 'Down' ? 'Behind it' : ownHeading,
    isInTitle ? without(silent, lead.name) : silent,
  );
}

export function troubleLines(story: Story, summary: Summary, outlook: Outlook, heading = 'Down'): string[] {
  const headline = headlineOf(summary);
  const { lead, newlyDown } = story;
  const isNamed = headline.kind !== 'group';
  const pools = shortPools(story, outlook).filter(({ key }) => !(isNamed && key === lead.poolKey));
  const confirmed = isNamed || story.isUnconfirmed ? [] : namesLine('Newly confirmed', newlyDown);
  return [
    ...(isNamed ? leadLines(story) : []),
    ...(outlook.parent === undefined ? [] : [`The parent ${outlook.parent} is silent too.`]),
    ...poolsLines(pools),
    ...failureLines(story.failures.filter(({ name }) => !(isNamed && name === lead.name))),
    ...otherLines(story, headline, heading),
    ...confirmed,
    ...(confirmed.length > 0 && heading === 'Down' ? [] : silentLines(story, headline, outlook, heading)),
    ...namesLine('Down since earlier', story.earlierDown),
    ...(isNamed ? [] : groupSinceLines(story, headline.reason)),
    ...story.releasedFrom.map((reason) => RELEASE_NOTES[reason]),
    ...(headline.kind === 'lone' ? labelLines(fromJson(lead.labels)) : []),
  ];
}

/** The pools that are below their minimum now, whether or not that is confirmed. */
function shortPools(story: Story, outlook: Outlook): PoolRow[] {
  const pools = indexBy(
    [...outlook.pools, ...story.pools.filter(({ state }) => state !== 'resolved')],
    ({ key }) => key,
  );
  return [...pools.values()]
    .filter(({ belowSince }) => belowSince !== null)
    .toSorted((a, b) => a.name.localeCompare(b.name));
}
