import { fromJson } from '../../db/json.js';
import type { Words } from '../../delivery/messages/message.js';
import { hasNotGrownSince } from '../../detection/pools/size.js';
import { pluck, sumOf } from '../../support/collections.js';
import { formatCount } from '../../support/format.js';
import { formatDuration, toIso } from '../../support/time.js';
import type { Moment } from '../../time/steady-time.js';
import { JOIN_WINDOW_MS } from '../incidents/clusters.js';
import type { Outlook } from '../threads/outlook.js';
import { NO_OUTLOOK } from '../threads/outlook.js';
import type { Named, Part, Story } from '../threads/story.js';
import { failureLines } from './failures.js';
import { partOf, poolsLines, troubleLines } from './lines.js';
import type { Sample } from './phrases.js';
import {
  allWith,
  countOfAgents,
  formatSample,
  healthyPhrase,
  labelLines,
  NOBODY,
  namesLine,
  SAMPLE_NAMES,
  without,
} from './phrases.js';
import type { Summary } from './titles.js';
import { groupEndTitle, headlineOf, loneEndTitle, troubleTitle } from './titles.js';

/** `ended` says whether to count outages that are over, as a first message does. */
function summaryOf(story: Story, outlook: Outlook, ended: boolean): Summary {
  const countOf = (part: Part): number => (ended ? part.total : part.down.count);
  const reasons: Summary['reasons'] = Object.fromEntries(
    story.parts.map((part) => [part.reason, countOf(part)]),
  );
  const silent = partOf(story, 'silence');
  // The outlook counts those in their grace too, and none that has come back.
  reasons.silence = Math.max(0, outlook.silent - (silent?.down.count ?? 0)) + (reasons.silence ?? 0);
  if (!ended && story.lead.poolKey !== null) reasons.silence += silent?.downAgain.count ?? 0;
  reasons.pool_below_minimum =
    (reasons.pool_below_minimum ?? 0) +
    outlook.pools.filter(({ key }) => !story.pools.some((pool) => pool.key === key)).length;
  return {
    lead: story.lead,
    reasons,
    fired: sumOf(story.parts, 'told'),
    behind: Math.max(story.behind, outlook.behind),
    // That a pool's members all have its own labels is no news.
    labels:
      story.lead.poolKey === null
        ? story.labels
        : Object.fromEntries(
            Object.entries(story.labels).filter(([name]) => !(name in fromJson(story.lead.labels))),
          ),
  };
}

function joined(samples: Sample[]): Sample {
  return {
    names: samples.flatMap(({ names }) => names).slice(0, SAMPLE_NAMES),
    count: sumOf(samples, 'count'),
  };
}

function merged(parts: Part[], standing: Named): Sample {
  return joined(pluck(parts, standing));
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

/** Says so, if the trouble that the words tell of is unconfirmed. */
export function withDoubt({ title, lines }: Words, { isUnconfirmed, episode, lead }: Story): Words {
  if (episode.doubt === null || episode.reason === 'failure') return { title, lines };
  if (!lead.isUnconfirmed) return { title, lines: ['This is confirmed, and is not a lost ping.', ...lines] };
  if (!isUnconfirmed) return { title, lines };
  const doubt =
    fromJson(episode.doubt).afterMs === null
      ? 'Stillhere may have lost a goodbye, so this may be an orderly stop.'
      : 'Stillhere may have lost the ping that would have cleared this. It pages in full if the next one is missed too.';
  return { title: `Unconfirmed: ${title}`, lines: [doubt, ...lines] };
}

export function firstWords(story: Story, outlook: Outlook): Words {
  const summary = summaryOf(story, outlook, true);
  const total = sumOf(story.parts, 'total');
  const over = total - merged(story.parts, 'down').count;
  const isAllOver = over === total && outlook.silent === 0;
  const ended = isAllOver
    ? 'This has already ended.'
    : `Of these, ${formatCount(over)} already came back or were removed.`;
  return {
    title: countingTitle(story, summary, outlook, true),
    lines: [
      ...(over > 0 ? [ended] : []),
      ...(total + outlook.silent > 1
        ? [...namesLine('Back', story.newlyBack), ...namesLine('Removed', merged(story.parts, 'removed'))]
        : []),
      ...troubleLines(story, summary, outlook),
    ],
  };
}

export function updateWords(story: Story, outlook: Outlook): Words {
  const [whole, open] = [summaryOf(story, outlook, true), summaryOf(story, outlook, false)];
  const { reason } = headlineOf(whole);
  const { back = 0, removed = NOBODY, downAgain = NOBODY } = partOf(story, reason) ?? {};
  const settling = namesLine('Back, but not yet stable', merged(story.parts, 'settling'));
  const gone = namesLine('Removed', merged(story.parts, 'removed'));
  const again = namesLine('Down again', merged(story.parts, 'downAgain'));
  // An update keeps a pager's incident open, so its title must not read as an all-clear.
  const isPoolDown =
    story.lead.poolKey !== null && story.lead.state === 'firing' && open.reasons.pool_below_minimum === 1;
  if (back > 0 && (open.reasons[reason] ?? 0) > 0 && !isPoolDown) {
    const title = groupEndTitle(
      reason,
      { total: whole.reasons[reason] ?? 0, back, removed: removed.count, downAgain: downAgain.count },
      whole.labels,
    );
    return {
      title,
      lines: [...troubleLines(story, whole, outlook, 'Still missing'), ...again, ...settling, ...gone],
    };
  }
  const returns = [...namesLine('Back', story.newlyBack), ...gone];
  if (story.lead.state === 'firing')
    return {
      title: countingTitle(story, open, outlook, outlook.awaited > 0),
      lines: [...troubleLines(story, open, outlook), ...again, ...settling, ...returns],
    };
  return {
    title: `Not yet stable: ${formatSample(merged(story.parts, 'settling'))}`,
    lines: [
      ...returns,
      ...namesLine('Still missing', merged(story.parts, 'down')),
      ...poolsLines(story.pools),
    ],
  };
}

/** For failures that had ended before a message had room for them. */
export function pastFailureWords(story: Story): Words {
  return {
    title: `Already over: ${troubleTitle(summaryOf(story, NO_OUTLOOK, true))}`,
    lines: [...failureLines(story.failures), `Still to be named: ${formatCount(story.moreFailures)}.`],
  };
}

/** A pool can come to meet its minimum because someone lowered that, or removed its dead members. */
function leadEndTitle({ lead, pools, parts }: Story, { now, steady }: Moment): string {
  const pool = pools.find(({ key }) => key === lead.poolKey);
  const nobodyCameBack = pool !== undefined && hasNotGrownSince(pool, steady - (now - lead.since));
  return nobodyCameBack
    ? `${lead.name} meets its minimum again, with no more members alive`
    : loneEndTitle(lead.name, lead.endReason, merged(parts, 'downAgain').names.includes(lead.name));
}

/**
 * The outages that a last message's title counts, unless it names the lead. What was only counted may still be missing,
 * so this goes by what the channel was told of.
 */
function mainPartOf({ parts }: Story, summary: Summary): Part | undefined {
  if (headlineOf(summary).kind === 'parent') return undefined;
  const groups = parts.filter(({ told, total }) => told > 0 && total > 1);
  return groups.find(({ reason }) => reason === 'silence') ?? (summary.fired > 1 ? groups[0] : undefined);
}

/** What a last message adds when it is named after its lead. */
function leadEndLines({ lead, parts }: Story): string[] {
  const agents = parts.filter(({ reason }) => reason !== 'pool_below_minimum');
  const others = sumOf(agents, 'back') - Number(lead.poolKey === null && lead.endReason === 'heartbeat');
  return [
    ...(lead.episodeCount > 1
      ? [`It was flapping, and went down ${formatCount(lead.episodeCount)} times.`]
      : []),
    ...(others > 0 ? [`Back with it: ${countOfAgents(others)}.`] : []),
    ...(sumOf(parts, 'total') === 1 ? labelLines(fromJson(lead.labels)) : []),
  ];
}

export function lastWords(story: Story, moment: Moment): Words {
  const { lead, episode, parts } = story;
  const summary = summaryOf(story, NO_OUTLOOK, true);
  const main = mainPartOf(story, summary);
  const [missing, removed] = [merged(parts, 'down'), merged(parts, 'removed')];
  const lines = [
    `The outage lasted ${formatDuration(Math.max(story.endedAt - story.beganAt, episode.silentMs))}.`,
    ...(main ? [] : leadEndLines(story)),
    ...namesLine('Still missing', joined([missing, story.earlierDown])),
    ...(sumOf(parts, 'total') > 1 ? namesLine('Down again', merged(parts, 'downAgain')) : []),
    ...namesLine(
      'Removed',
      !main && lead.endReason === 'unregistered' ? without(removed, lead.name) : removed,
    ),
    ...poolsLines(story.pools),
    ...failureLines(story.failures).map((line) => `Before that, ${line}`),
    ...(story.moreFailures > 0
      ? [`${formatCount(story.moreFailures)} more failures are on the incident's page.`]
      : []),
  ];
  if (!main) return { title: leadEndTitle(story, moment), lines };
  // An agent that is missing for another reason keeps the title from saying "All".
  const others = main.reason === 'silence' ? missing.count - main.down.count : 0;
  const counts = {
    total: main.total + others,
    back: main.back,
    removed: main.removed.count,
    downAgain: main.downAgain.count,
  };
  return { title: groupEndTitle(main.reason, counts, summary.labels), lines };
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
