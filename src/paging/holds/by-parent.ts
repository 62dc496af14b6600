import { TROUBLES } from '../../detection/detectors/index.js';
import { deadlineOf } from '../../detection/detectors/nearest.js';
import { excuseOf } from '../../detection/liveness.js';
import { distinct } from '../../support/collections.js';
import { SECOND } from '../../support/time.js';
import type { Thresholds, WatchedTime } from '../../time/watched-time.js';
import { watchedBetween } from '../../time/watched-time.js';
import type { Ancestor } from './ancestors.js';
import { freshWindowLeft, freshWindowOf } from './fresh-window.js';
import type { Hold, Holdable, Reaches } from './hold.js';
import { reasonOfHold } from './hold.js';
import { foreseenTroubleOf, troubleOf } from './troubles.js';

/** What judging a child needs to know of its parent. */
export interface Parenthood {
  watched: WatchedTime;
  reaches: Reaches;
  /** What holds the parent's own trouble. */
  holdOf: (trouble: Holdable) => Hold | undefined;
}

/** The longest that an agent may plausibly leave between two heartbeats. */
export function longestBeatOf({ timeoutMs, graceMs }: Thresholds): number {
  return timeoutMs + Math.min(graceMs, timeoutMs);
}

/** Two fell silent together if neither was heard from after the other should have been. */
function fellSilentTogether(
  child: Holdable,
  parent: Holdable,
  watched: WatchedTime,
  childFrom = child.since,
): boolean {
  if (!TROUBLES[parent.reason].isSilence) return false;
  const parentsLeeway = parent.reason === 'silence' ? parent.timeoutMs : 0;
  if (child.heardAt !== null && watchedBetween(watched, parent.since, child.heardAt) > parentsLeeway)
    return false;
  if (parent.heardAt === null) return true;
  // A run that has started, or a first heartbeat, could have been reported at any time before it was confirmed.
  return child.reason === 'silence' || child.reason === 'missed_run'
    ? watchedBetween(watched, childFrom, parent.heardAt) <= longestBeatOf(child)
    : watchedBetween(watched, Math.max(childFrom, child.openedAt), parent.heardAt) <= 0;
}

/** A parent that waits for its own parent, or for the end of a fresh window, still explains its children. */
function passesOn({ kind }: Hold): boolean {
  return kind === 'silence_ended' || kind === 'restored' || reasonOfHold(kind) === 'parent';
}

function whileDown(
  child: Holdable,
  { agent, episode, outage }: Ancestor,
  { watched, reaches, holdOf }: Parenthood,
): Hold | undefined {
  if (!episode || episode.endedAt !== null || !outage) return undefined;
  const parent = troubleOf(episode, agent, outage, watched.now);
  // A parent that dies again within the fresh window has given the child no chance to report.
  if (!fellSilentTogether(child, parent, watched, child.freshFrom ?? child.since)) return undefined;
  const down = {
    kind: 'parent_down',
    why: `Its parent ${agent.id} is down, and pages for it.`,
    waitMs: Infinity,
  } as const;
  const hold = holdOf(parent);
  if (!hold) return { ...down, holders: [outage] };
  if (outage.state !== 'held')
    return reaches(outage, child.labels) ? { ...down, holders: [outage] } : undefined;
  const holders = hold.holders.filter(({ agentKey }) => agentKey !== null);
  const isPassedOn = passesOn(hold) && holders.every((holder) => reaches(holder, child.labels));
  return isPassedOn ? { ...down, why: `Its parent ${agent.id} is down too.`, holders } : undefined;
}

/** The child waits for a parent that is silent too, to see whether it is down. */
function whileUnconfirmed(
  child: Holdable,
  { agent, condition }: Ancestor,
  { watched, holdOf }: Parenthood,
): Hold | undefined {
  const deadline = deadlineOf(agent, watched);
  if (!deadline) return undefined;
  const { timeoutMs, graceMs } = freshWindowOf(child);
  // A refused heartbeat puts the parent's deadline off, and the next may do so again. The child waits for one of those.
  const isDueSoon =
    excuseOf(agent, watched) === undefined
      ? deadline.waitMs <= timeoutMs + graceMs
      : watchedBetween(watched, child.openedAt, watched.now) <= 2 * timeoutMs + graceMs;
  const isQuiet = isDueSoon && watchedBetween(watched, child.since, agent.lastSeen) <= timeoutMs / 2;
  if (condition !== 'late' && !isQuiet) return undefined;
  const parent = foreseenTroubleOf(agent, deadline, watched);
  const hold = holdOf(parent);
  if (!fellSilentTogether(child, parent, watched) || (hold && !passesOn(hold))) return undefined;
  return {
    kind: condition === 'late' ? 'parent_late' : 'parent_quiet',
    why: `Its parent ${agent.id} is silent too, and pages for it if it stays so.`,
    waitMs: Math.max(SECOND, Math.min(timeoutMs / 6, 5 * SECOND)),
    holders: [],
  };
}

function afterReturn(
  child: Holdable,
  { agent, episode }: Ancestor,
  { watched }: Parenthood,
): Hold | undefined {
  // The child may be confirmed only after its parent's episode has ended, and then has no memory of it.
  const cutOffUntil =
    episode && fellSilentTogether(child, troubleOf(episode, agent, undefined, watched.now), watched)
      ? episode.endedAt
      : null;
  const returns = distinct([child.freshFrom, cutOffUntil]).filter(
    (time) => watchedBetween(watched, child.since, time) > 0,
  );
  const waitMs = Math.max(0, ...returns.map((time) => freshWindowLeft(child, watched, time)));
  if (waitMs <= 0) return undefined;
  return {
    kind: 'parent_back',
    why: `Its parent ${agent.id} is back, and it has a fresh window to report.`,
    waitMs,
    holders: [],
  };
}

export function heldByParent(
  child: Holdable,
  parent: Ancestor | undefined,
  parenthood: Parenthood,
): Hold | undefined {
  if (!parent || !TROUBLES[child.reason].comesOfSilence) return undefined;
  return (
    whileDown(child, parent, parenthood) ??
    whileUnconfirmed(child, parent, parenthood) ??
    afterReturn(child, parent, parenthood)
  );
}
