import type { Message, People } from '../inbox/people.js';
import type { Episode } from '../truth/subject.js';
import type { Evidence } from './evidence.js';

const FIRST_MINUTE_MS = 60_000;

/** Rule 4: one cause is one thread, two causes are two, and a thread that has ended stays so. */
export function checkGrouping(evidence: Evidence, channel: People, message: Message) {
  const { history, causes } = evidence;
  const { thread, named, closes, reading } = message;
  const fail = (problem: string) => history.context.fail('rule 4', `on ${channel.name}, ${problem}`);
  if (thread.state === 'closed') fail(`${thread.key} goes on after its end`);
  const [first, ...others] = [...thread.named.keys(), ...named];
  // A name that is said to be back may mean any of the subject's episodes that have ended.
  const meanings = (episode: Episode) =>
    episode.ended ? episode.subject.episodes.filter(({ ended }) => ended) : [episode];
  const kin = named.length > 0 && others.length > 0 ? causes.relativesOf(meanings(first)) : undefined;
  // It may also mean a later silence, which is not confirmed yet.
  const isSilentAgain = ({ ended, subject }: Episode) =>
    ended &&
    [...(kin ?? [])].some((each) => !each.id && each.subject === subject && each.opened.at >= ended.at);
  const stranger =
    kin &&
    others.find((episode) => !meanings(episode).some((each) => kin.has(each)) && !isSilentAgain(episode));
  if (stranger) fail(`${first.subject.name} and ${stranger.subject.name} have two causes and one incident`);
  // A pool's end names its members that are still missing, whatever incident they are in, and that pages nobody.
  const isPoolsEnd = closes && message.title.startsWith('Pool ');
  if (!channel.hasSeverities && !isPoolsEnd)
    for (const episode of named) checkApart(evidence, channel, message, episode);
  // With the last message, a third would make four. A delayed opening shortens the minute that the receiver sees.
  const isTimely = history.isSmoothSince(thread.from) && channel.requests.every(({ taken }) => taken);
  const isUrgent =
    closes ||
    reading?.isReminder ||
    reading?.form === 'progress' ||
    reading?.mentions.some(({ detail }) => detail);
  if (
    !isUrgent &&
    isTimely &&
    thread.sentAt.length >= 2 &&
    history.now - thread.from < FIRST_MINUTE_MS - 1000
  )
    fail(`${thread.key} has three pages in its first minute`);
}

function checkApart(
  { history, causes, holds }: Evidence,
  channel: People,
  { thread }: Message,
  episode: Episode,
) {
  const { context } = history;
  const { subject, opened } = episode;
  const previous = subject.episodes[subject.episodes.indexOf(episode) - 1];
  for (const other of channel.threads.values()) {
    if (other === thread) continue;
    const mayStartAfresh =
      holds.mayHaveLapsed(episode) || (holds.mayHaveBeenHeld(episode) && !history.isSmoothSince(0));
    // A held outage was only counted in an incident that has nothing left to page for, so a later one may name it.
    const wasOnlyCounted =
      holds.mayHaveBeenHeld(episode) &&
      [...other.named.keys()].every((each) => each.ended || holds.mayHaveBeenHeld(each)) &&
      [...other.named.keys()].some(({ ended }) => ended);
    if (other.named.has(episode) && !episode.ended && !mayStartAfresh && !wasOnlyCounted)
      context.fail('one page', `${channel.name} is paged twice for ${episode.id}`);
    const isFlap = previous?.ended && opened.at - previous.ended.at < (subject.stableMs ?? 0) - 500;
    const isUnheld = isFlap && ![previous, episode].some((each) => holds.mayHaveBeenHeld(each));
    if (isUnheld && other.named.has(previous) && history.isSmoothSince(previous.opened.at))
      context.fail('one page', `${channel.name} is paged anew for ${subject.name}, within its stable period`);
    for (const twin of other.named.keys()) {
      const cause = twin.subject !== subject && causes.sureCause(episode, twin);
      if (cause && channel.subscriptions.every(({ from }) => from < episode.began.from))
        context.fail(
          'rule 4',
          `${channel.name} has two incidents for ${subject.name} and ${twin.subject.name}: ${cause}`,
        );
    }
  }
}
