import type { Causes } from '../causes.js';
import type { Holds } from '../holds.js';
import type { Channel } from '../inbox/channel.js';
import type { History } from '../truth/history.js';
import type { Episode } from '../truth/subject.js';
import type { World } from '../truth/world.js';

/** Calm time for an event to be routed, and for a healthy channel to be sent it. */
export const PROMPT_MS = 5000;
/** A message may be this far behind the facts. */
const LAG_MS = 1500;

/** What every rule is judged by. */
export interface Evidence {
  history: History;
  world: World;
  holds: Holds;
  causes: Causes;
  channels: Channel[];
}

/** The earliest time whose facts a message that was composed since then can rest on. */
export function factsSince({ history, world }: Evidence, from: number) {
  // A job can flap faster than a slow replica routes, and each batch takes some dozens of statements.
  const hasFlapped = world.subjects.some(({ kind, episodes }) => kind === 'job' && episodes.length > 1);
  const lagMs = LAG_MS + history.context.pollsLateMs + (hasFlapped ? 25 * history.context.latencyMs : 0);
  return Math.min(from - lagMs, history.calmAgo(history.now - from + lagMs));
}

/** The last episode that may belong to the same outage, which a stable period can make of several. */
export function lastOfOutage(first: Episode) {
  const { episodes, stableMs } = first.subject;
  let last = first;
  for (const next of episodes.slice(episodes.indexOf(first) + 1)) {
    if (!stableMs || !last.ended || next.opened.calmMs - last.ended.calmMs > stableMs + PROMPT_MS) break;
    last = next;
  }
  return last;
}

/** Whether people may not have been due to hear of its end at some time since then. */
export function mayBeUnsettled({ history }: Evidence, episode: Episode, from: number) {
  const { ended, subject } = lastOfOutage(episode);
  if (!ended || ended.at >= from) return true;
  if (!subject.stableMs || ended.mayBeRemoved) return false;
  // One that is late again when its period is up has not stayed up.
  const since = history.calmAgo(history.now - from + subject.stableMs + LAG_MS);
  return ended.at >= since || subject.offlineAt >= since;
}

/** What a slow database adds. Routing a batch takes some dozens of statements, and again if another replica was first. */
export function slownessOf({ history }: Evidence) {
  return 25 * history.context.latencyMs;
}
