import { type History, TICK_MS } from '../truth/history.js';
import { type Episode, everMatched, hasLabels, type Labels, type Subject } from '../truth/subject.js';

/** A dead replica's sends are taken over within this. */
const TAKEOVER_MS = 25_000;
/** A send that hangs, and then the longest backoff. */
const RETRY_MS = 45_000;
/** No replica takes over from a live one sooner than a send may take. */
const SEND_MS = 15_000;
/** A message leaves this soon after it was composed, unless its replica is in trouble. */
const LEAVES_MS = 500;

/** The receiver will not take this one message, and may take others. */
export function isRejection(outcome: string | undefined) {
  return outcome === '400' || outcome === '413' || outcome === '422';
}

/** The sender knows that the message did not arrive. */
export function isRefusal(outcome: string) {
  return !['accepted', 'answer lost', 'hang'].includes(outcome);
}

export interface Sender {
  name: string;
  ended: boolean;
  /** When it last crashed, was frozen or failed to reach the database. */
  troubledUntil: number;
}

export interface Request {
  channel: string;
  /** The same in each repeat. */
  key: string;
  body: string;
  sender: Sender;
  outcome: string;
  /** The receiver acted on it, whether or not the sender learnt so. */
  taken: boolean;
}

export interface Subscription {
  selector: Labels;
  severity: string;
  remindMs?: number;
  from: number;
  until: number;
}

/** News of Stillhere itself, or a catch-up, which the receiver holds open until it is ended. */
export interface Notice {
  /** `watch`, `channel` and a name, or `passing`. */
  topic: string;
  state: 'unsent' | 'open' | 'closed';
  /** Its end was rejected when it was last tried. */
  isRejected?: boolean;
}

/** A place that is sent to: what it has asked for, and how its requests have fared. */
export abstract class Channel {
  readonly subscriptions: Subscription[] = [];
  readonly requests: (Request & { at: number; calmMs: number })[] = [];
  /** The total of the calm time in which nothing stood in the way of a send. Another channel's failures do not. */
  clearMs = 0;
  /** The same, with the times when heartbeats could not be stored, in which sends must go on. */
  sendableMs = 0;
  readonly notices = new Map<string, Notice>();
  /** When its channel was removed, or pointed elsewhere. */
  retiredAt = Infinity;
  /** Where its channel sent before. */
  predecessor: Channel | undefined;
  #strandedAtCalm = 0;

  constructor(
    readonly history: History,
    readonly name: string,
    /** How far apart its service lets messages be. */
    readonly spacingMs: number,
  ) {}

  /** Whether it has been told of the episode, and not yet that it is over. */
  abstract knows(episode: Episode): boolean;

  /** Whether a message that it keeps rejecting stands in the way of news of the episode. */
  abstract isBlockedFor(episode: Episode): boolean;

  get isRetired() {
    return this.retiredAt < Infinity;
  }

  /** The subscriptions pass to the successor, if there is one. */
  retire(successor?: Channel) {
    const { now } = this.history;
    this.retiredAt = now;
    if (successor) successor.predecessor = this;
    for (const subscription of this.subscriptions) {
      // What was queued for a subscription that has ended goes to the successor too.
      successor?.subscriptions.push({ ...subscription, from: now });
      subscription.until = Math.min(subscription.until, now);
    }
  }

  isSubscribedTo({ labels }: Subject) {
    return this.subscriptions.some(
      ({ selector, until }) => until === Infinity && hasLabels(labels.current, selector),
    );
  }

  /** Those that may have matched the subject at some time since then. */
  subscriptionsTo(subject: Subject, from: number) {
    return this.subscriptions.filter(
      ({ selector, until }) => until >= from && everMatched(subject, selector, from),
    );
  }

  tick() {
    const { now, calmMs, disturbedUntil, strandedAt } = this.history;
    if (strandedAt >= now - TICK_MS) this.#strandedAtCalm = calmMs;
    const last = this.requests.at(-1) ?? this.#inherited.at(-1);
    const isRetrying =
      last && last.outcome !== 'accepted' && !isRejection(last.outcome) && calmMs - last.calmMs < RETRY_MS;
    const mayBeLeased =
      strandedAt >= (last?.at ?? 0) - LEAVES_MS && calmMs - this.#strandedAtCalm < TAKEOVER_MS;
    const isPacing =
      this.requests.length + this.#inherited.length >= 10 && now - (last?.at ?? 0) < this.spacingMs;
    if (isRetrying || mayBeLeased || isPacing) return;
    if (now >= disturbedUntil) this.clearMs += TICK_MS;
    if (now >= disturbedUntil || this.history.isBlind) this.sendableMs += TICK_MS;
  }

  /** The requests that its channel made, or had begun, before it was pointed here. */
  get #inherited() {
    const { requests = [], retiredAt = 0 } = this.predecessor ?? {};
    return requests.filter(({ at }) => at < retiredAt + LEAVES_MS);
  }

  /** Takes the opening of a notice, or else its end. */
  protected noticed(key: string, topic: string | undefined, { taken, outcome }: Request) {
    const known = this.notices.get(key);
    if (!known && topic === undefined) return;
    const notice: Notice = known ?? { topic: topic ?? '', state: 'unsent' };
    this.notices.set(key, notice);
    notice.isRejected = isRejection(outcome);
    if (taken) notice.state = topic === undefined ? 'closed' : 'open';
  }

  /** Notes a request, and gives the earliest time when its message can have been composed. */
  protected arrived(request: Request, mayRepeat = false) {
    const { now, calmMs, strandedAt } = this.history;
    if (!mayRepeat) this.#checkRepeat(request);
    const before = this.requests.findLast(({ sender }) => sender.troubledUntil < 0)?.at ?? 0;
    const mayHaveWaited = strandedAt >= before - LEAVES_MS && calmMs - this.#strandedAtCalm < TAKEOVER_MS;
    this.requests.push({ ...request, at: now, calmMs });
    const tried = this.predecessor?.requests.find(({ key }) => key === request.key);
    return Math.min(mayHaveWaited ? before : now - LEAVES_MS, (tried?.at ?? now) - LEAVES_MS);
  }

  #checkRepeat({ key, body, sender }: Request) {
    const { context, now } = this.history;
    const earlier = this.requests.filter((sent) => sent.key === key);
    if (earlier.some((sent) => sent.body !== body))
      context.fail('one page', `${key} was sent with two bodies`);
    const accepted = earlier.findLast(({ outcome }) => outcome === 'accepted');
    if (!accepted) return;
    context.note('repeat with the same key', this.name);
    const { troubledUntil, ended } = accepted.sender;
    const wentUnrecorded = troubledUntil >= accepted.at && (ended || now - accepted.at >= SEND_MS);
    const wasOvertaken = sender !== accepted.sender && sender.troubledUntil >= accepted.at;
    if (!wentUnrecorded && !wasOvertaken)
      context.fail('one page', `${this.name} accepted a message, and was sent it again for no reason`);
  }
}
