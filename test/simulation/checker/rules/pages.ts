import { type Channel, isRejection } from '../inbox/channel.js';
import type { Message, People } from '../inbox/people.js';
import type { Batch, Webhook } from '../inbox/webhook.js';
import { mayHaveLostPing } from '../truth/lost-pings.js';
import { type Episode, everMatched, type Subject } from '../truth/subject.js';
import { type Evidence, factsSince } from './evidence.js';

/** The subject, and whatever its page may stand in for. */
export function spokenFor(evidence: Evidence, holder: Subject, from: number): Subject[] {
  const { subjects, pools } = evidence.world;
  const pool = pools.find((each) => each === holder);
  const found = new Set([holder]);
  for (const above of found)
    for (const subject of subjects) {
      const isBehind = subject.parent?.ever(from, (parent) => parent === above);
      const isMember =
        above === pool && subject.kind === 'agent' && everMatched(subject, pool.selector, from);
      if ((isBehind || isMember) && subject.offlineAt >= from) found.add(subject);
    }
  return [...found];
}

export function isSubscribed(evidence: Evidence, channel: Channel, { subject, opened }: Episode) {
  const from = opened.at - 500;
  return spokenFor(evidence, subject, from).some((each) => channel.subscriptionsTo(each, from).length > 0);
}

function checkSubscribed(evidence: Evidence, channel: Channel, episode: Episode) {
  if (!isSubscribed(evidence, channel, episode))
    evidence.history.context.fail(
      'no false page',
      `${channel.name} is not subscribed to ${episode.subject.name}`,
    );
}

function checkUnheld({ holds, history }: Evidence, channel: Channel, episode: Episode) {
  const hold = holds.sureHold(episode);
  const problem = `${channel.name} is paged for ${episode.subject.name}, which a ${hold} holds`;
  if (hold) history.context.fail(hold === 'silence' ? 'rule 5' : 'no false page', problem);
}

/** No false page, for a webhook: each opening is one that it asked for, and that nothing holds. */
export function checkOpenings(evidence: Evidence, webhook: Webhook, { type, episodes }: Batch) {
  if (type !== 'agent.offline') return;
  const { history, world, holds } = evidence;
  for (const episode of episodes) {
    checkSubscribed(evidence, webhook, episode);
    checkUnheld(evidence, webhook, episode);
  }
  if (episodes.length > 1) history.context.note('shared request', `${episodes.length} openings`);
  // After an error, a batch is routed in parts.
  const [first] = episodes;
  if (!first || !history.isSmoothSince(first.opened.at) || holds.mayHaveBeenHeld(first)) return;
  // A request has one severity.
  if (new Set(webhook.subscriptions.map(({ severity }) => severity)).size > 1) return;
  // A rejected batch is halved.
  if (webhook.requests.some(({ outcome }) => isRejection(outcome))) return;
  // A request carries one kind of event, so an end in the queue divides the openings around it.
  const hasEndNearby = [...world.episodes.values()].some(
    ({ ended }) => ended && ended.at >= first.opened.at - 2000,
  );
  for (const other of hasEndNearby ? [] : world.episodes.values()) {
    const { subject, opened } = other;
    if (opened.at !== first.opened.at || webhook.openings.has(other) || holds.mayHaveBeenHeld(other))
      continue;
    // After a gap, one of the two may be unconfirmed, and so have another severity.
    if ([first, other].some((episode) => mayHaveLostPing(history, episode))) continue;
    const isOwed =
      webhook.isSubscribedTo(subject) && subject.labels.changedAt < 0 && !webhook.isBlockedFor(other);
    if (
      isOwed &&
      other.transaction === first.transaction &&
      webhook.subscriptions.every(({ from }) => from < opened.at)
    )
      history.context.fail('rule 4', `${first.id} and ${other.id} were confirmed together and sent apart`);
  }
}

/** The same for people. A group's message also names what is held, so only a title can page for a held subject. */
export function checkPage(
  evidence: Evidence,
  channel: People,
  { thread, reading, named, from, closes }: Message,
) {
  // A new address may get an end that was waiting, and that pages nobody.
  if (closes && channel.predecessor) return;
  if (!reading || reading.form === 'end' || reading.isReminder) return;
  const { history, world } = evidence;
  const isFirst = thread.state === 'unsent';
  // Whoever hears of a parent or a pool also hears of what it holds.
  const holders =
    named.length > 0 ? [...world.episodes.values()].filter(({ subject }) => subject.kind !== 'job') : [];
  const heard = holders.filter((episode) => isSubscribed(evidence, channel, episode));
  const behind = new Set(
    heard.flatMap(({ subject, opened }) => spokenFor(evidence, subject, opened.at - 500).slice(1)),
  );
  for (const episode of named.filter(({ subject }) => !behind.has(subject))) {
    // A name that is said to be back may mean any of the subject's episodes that have ended, and a stable period
    // makes several episodes one outage.
    const { episodes, stableMs } = episode.subject;
    const meant = episodes.filter((each) => each === episode || (each.ended && (episode.ended || stableMs)));
    if (!meant.some((each) => isSubscribed(evidence, channel, each)))
      checkSubscribed(evidence, channel, episode);
  }
  const live = named.filter(({ ended }) => !ended);
  if (
    isFirst &&
    !reading.isLate &&
    live.length === reading.mentions.length &&
    live.every((episode) => evidence.holds.sureHold(episode)) &&
    live[0]
  )
    checkUnheld(evidence, channel, live[0]);
  const since = factsSince(evidence, from);
  const subjects = reading.mentions.flatMap(({ name }) => world.byName.get(name) ?? []);
  const isSilenced = (subject: Subject) => subject.episode && world.silences.cover(subject, since);
  const all = [...subjects, ...[...thread.named.keys()].map(({ subject }) => subject)];
  if (reading.form !== 'progress' && !reading.isCut && subjects.length > 0 && all.every(isSilenced))
    history.context.fail('rule 5', `${channel.name} is told of ${subjects[0].name} during a silence`);
}
