import { JobRecord } from '../truth/job.js';
import type { Episode, Subject } from '../truth/subject.js';
import type { World } from '../truth/world.js';
import { Channel, isRejection, type Request } from './channel.js';
import { fromMail, fromPagerDuty, type Letter } from './letters.js';
import { readNotice } from './notices.js';
import { ASIDES, failuresIn, type Reading, read } from './reading.js';

/** One request to people, when it is first seen. */
export interface Message {
  thread: Thread;
  /** It was composed between then and now. */
  from: number;
  title: string;
  lines: string[];
  /** PagerDuty's resolve has no words. */
  reading: Reading | undefined;
  closes: boolean;
  /** The episodes that it is the first in its thread to name. */
  named: Episode[];
}

/** What PagerDuty holds under one dedup key, or a mailbox in one conversation. */
export interface Thread {
  key: string;
  link: string;
  severity: string;
  /** When its first message may have been composed. */
  from: number;
  /** The same for its latest, apart from reminders. */
  lastFrom: number;
  state: 'unsent' | 'open' | 'closed';
  /** Its latest message was rejected when it was last tried. */
  isRejected?: boolean;
  /** It was begun where the channel sent before, and is only being finished here. */
  isInherited?: true;
  /** Each episode that it has named, with the time. */
  named: Map<Episode, number>;
  /** What it may be about, while it has named nothing that is confirmed. */
  implied: Episode[];
  /** What it has said that its subjects reported, each after its name. */
  details: Set<string>;
  /** The subjects that were offline when it counted more than it named. */
  counted: Set<Subject>;
  /** The episodes of the pools whose figures it has given. */
  figured: Set<Episode | undefined>;
  /** When each message but reminders came. */
  sentAt: number[];
  /** The channel's clear time at its last message. */
  lastAtMs: number;
}

function newThread({ threadKey: key, link, severity }: Letter, from: number): Thread {
  return {
    key,
    link,
    severity,
    from,
    lastFrom: from,
    state: 'unsent',
    named: new Map(),
    implied: [],
    details: new Set(),
    counted: new Set(),
    figured: new Set(),
    sentAt: [],
    lastAtMs: 0,
  };
}

/** What a pager or a mailbox has been sent. */
export class People extends Channel {
  readonly threads = new Map<string, Thread>();
  /** The episodes that a catch-up may have told of. */
  readonly caughtUp = new Set<Episode>();
  readonly #world: World;
  readonly #messages = new Map<string, Message & { wasTaken?: true }>();

  constructor(
    world: World,
    name: string,
    readonly type: 'pagerduty' | 'email',
  ) {
    super(world.history, name, type === 'email' ? 3000 : 600);
    this.#world = world;
  }

  get openThreads() {
    return [...this.threads.values()].filter(({ state }) => state === 'open');
  }

  /** Each severity is told in a thread of its own. */
  get hasSeverities() {
    return (
      new Set([...this.subscriptions, ...this.threads.values()].map(({ severity }) => severity)).size > 1
    );
  }

  knows(episode: Episode): boolean {
    if (this.openThreads.some(({ named, figured }) => named.has(episode) || figured.has(episode)))
      return true;
    // People are not told of a return that does not last, so to them the earlier outage goes on.
    const { subject, opened } = episode;
    const previous = subject.episodes[subject.episodes.indexOf(episode) - 1];
    const backAt = previous?.ended?.at ?? -Infinity;
    const mayNotKnowOfReturn = this.openThreads.some(
      ({ named, lastFrom }) => lastFrom <= backAt && subject.episodes.some((each) => named.has(each)),
    );
    return opened.at - backAt < (subject.stableMs ?? 0) && mayNotKnowOfReturn && this.knows(previous);
  }

  /** Whether all of its latest minute's messages were taken, at the most that email allows. */
  get isSaturated() {
    const recent = this.requests.slice(-20);
    return (
      recent.length === 20 && recent.every(({ taken }) => taken) && this.history.now - recent[0].at < 62_000
    );
  }

  isBlockedFor() {
    return false;
  }

  /** Gives the letter, and its message if it is in an incident's thread. Call `take` once that has been judged. */
  received(request: Request) {
    const { context } = this.history;
    const letter = (this.type === 'email' ? fromMail : fromPagerDuty)(request.body);
    const { threadKey, title = '', lines } = letter;
    const { key, outcome, sender, taken } = request;
    const kind = `${this.type} ${letter.title === undefined ? 'resolve ' : ''}${outcome}`;
    context.note(kind, `${sender.name} to ${this.name}: ${threadKey} ${[title, ...lines].join(' | ')}`);
    const isNew = !this.requests.some((sent) => sent.key === key);
    // A resolve that was on its way when the channel left is sent again with those that close the address.
    const isClosing = this.isRetired && letter.title === undefined;
    const from = this.arrived(request, isClosing || this.#awaitsItsResolve(letter));
    if (!/^<?inc_/.test(threadKey)) {
      this.#takeNotice(letter, request);
      return { letter, from, isNew };
    }
    const message = this.#messages.get(key) ?? this.#read(letter, from);
    this.#messages.set(key, message);
    message.thread.isRejected = isRejection(outcome);
    return { letter, from, isNew, message, take: () => taken && this.#take(message) };
  }

  /** A trigger and its resolve are one send, so both are repeated if the second fails. */
  #awaitsItsResolve({ threadKey, title }: Letter) {
    if (title === undefined || this.notices.get(threadKey)?.topic !== 'passing') return false;
    const last = this.requests.findLast(({ body }) => body.includes(threadKey) && body.includes('"resolve"'));
    return last !== undefined && last.outcome !== 'accepted';
  }

  #takeNotice({ threadKey, title, lines }: Letter, request: Request) {
    if (lines[0]?.startsWith('This does not mean that anything is back.')) return this.#takeClosing(request);
    const isCatchUp = title?.startsWith('Already over: ');
    const notice =
      title === undefined ? { topic: undefined } : isCatchUp ? { topic: 'passing' } : readNotice(title);
    if (!notice) return this.history.context.fail('rule 3', `"${title}" has no known form`);
    if (threadKey !== '') this.noticed(threadKey, notice.topic, request);
  }

  /** One mail closes all that a mailbox has open. */
  #takeClosing({ taken }: Request) {
    if (!this.isRetired) this.history.context.fail('rule 7', `${this.name} is closed, and is still in use`);
    if (taken) for (const each of [...this.threads.values(), ...this.notices.values()]) each.state = 'closed';
  }

  #threadOf(letter: Letter, from: number) {
    const { predecessor } = this;
    const known = this.threads.get(letter.threadKey);
    // A first message that was refused may be worded anew, about other outages.
    if (known?.state === 'unsent' && letter.link) known.link = letter.link;
    if (known) return known;
    const thread = newThread(letter, from);
    this.threads.set(thread.key, thread);
    const before = predecessor instanceof People ? predecessor.threads.get(thread.key) : undefined;
    if (before && before.state !== 'unsent')
      Object.assign(thread, { ...before, named: new Map(before.named), state: 'unsent', isInherited: true });
    return thread;
  }

  #read(letter: Letter, from: number): Message {
    const { title, lines } = letter;
    const thread = this.#threadOf(letter, from);
    const reading = title === undefined ? undefined : read(title, lines);
    if (title !== undefined && !reading) this.history.context.fail('rule 3', `"${title}" has no known form`);
    const closes = title === undefined || reading?.isLast === true;
    const mentions = (reading?.mentions ?? []).filter(({ says }) => !ASIDES.includes(says));
    const mentioned = mentions.flatMap(({ name }) => {
      const failed = this.#episodeThatReported(
        name,
        failuresIn(mentions.find((each) => each.name === name && each.detail)?.detail)[0],
      );
      if (failed && ![...thread.named.keys()].some(({ subject }) => subject === failed.subject))
        return failed;
      const said = mentions.filter((mention) => mention.name === name).map(({ says }) => says);
      return this.#episodeOf(name, said, thread, reading?.isLate && !reading.count ? -Infinity : from) ?? [];
    });
    const named = [...new Set(mentioned)].filter((episode) => !thread.named.has(episode));
    if (named.length + thread.named.size === 0) thread.implied = [...this.#world.episodes.values()];
    return { thread, from, title: title ?? '', lines, reading, closes, named };
  }

  #untold(episodes: Episode[]) {
    const threads = [...this.threads.values()];
    return episodes.filter(
      (episode) => !this.caughtUp.has(episode) && !threads.some(({ named }) => named.has(episode)),
    );
  }

  /** A detail that a job has reported only once says which of its episodes is meant. */
  #episodeThatReported(name: string, detail: string | undefined) {
    const job = this.#world.byName.get(name);
    const [report, another] =
      job instanceof JobRecord ? job.failures.filter((each) => each.detail === detail) : [];
    const storedAt = report?.acknowledged?.at;
    if (another || storedAt === undefined) return undefined;
    const during = job?.episodes.filter(
      ({ opened, ended }) => opened.at <= storedAt && (ended?.at ?? Infinity) > report.sentAt,
    );
    return during?.length === 1 ? during[0] : undefined;
  }

  /** A message names a subject, so which of its episodes is meant has to be guessed as a reader would. */
  #episodeOf(name: string, said: string[], thread: Thread, from: number) {
    const subject = this.#world.byName.get(name);
    if (!subject) return undefined;
    const known = subject.episodes.find(
      (episode) => thread.named.has(episode) || thread.link.endsWith(`/${episode.id}`),
    );
    if (known) return known;
    const isOver = said.includes('back') || said.includes('earlier failure');
    const possible = subject.episodes.filter(({ ended }) => ended ?? !isOver);
    const fitting = possible.filter(({ reason }) => reason.ever(-Infinity, (each) => said.includes(each)));
    const episodes = fitting.length > 0 ? fitting : possible;
    const untold = this.#untold(episodes);
    const isLive = ({ ended }: Episode) => !ended || ended.at >= from - 1500;
    // An update names each failure that was reported in its incident, even if the job has recovered and failed anew.
    const unnamed = untold.find(({ ended }) => said.includes('failure') && ended && ended.at >= thread.from);
    const live = untold.find(isLive) ?? unnamed ?? episodes.findLast(isLive);
    // It may be named while it is still in its grace.
    if (!live && !isOver && subject.offlineAt >= from) return undefined;
    return live ?? untold.at(-1) ?? episodes.at(-1);
  }

  #take(message: Message & { wasTaken?: true }) {
    if (message.wasTaken) return;
    message.wasTaken = true;
    const { thread, reading, closes, named, from } = message;
    const { now } = this.history;
    for (const episode of named) thread.named.set(episode, now);
    thread.lastAtMs = this.clearMs;
    if (reading?.isReminder) return;
    thread.sentAt.push(now);
    thread.lastFrom = from;
    thread.state = closes ? 'closed' : 'open';
    for (const { name, detail } of reading?.mentions ?? [])
      for (const failure of detail ? failuresIn(detail) : []) thread.details.add(`${name}: ${failure}`);
    for (const { name, says } of reading?.mentions ?? [])
      if (says === 'pool figures') thread.figured.add(this.#world.byName.get(name)?.episode);
    if (!reading?.count) return;
    for (const subject of this.#world.subjects) if (subject.offlineAt >= from) thread.counted.add(subject);
  }
}
