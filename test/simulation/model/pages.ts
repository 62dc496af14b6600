import type { History } from './history.js';
import { hasLabels, type Outage, type Outages } from './outages.js';

/** Calm time for an event to be routed, and for a healthy channel to be sent it. */
export const PROMPT_MS = 5000;
/** A dead replica's sends are taken over within this. */
const TAKEOVER_MS = 25_000;
/** A send that hangs, and then the longest backoff. */
const RETRY_MS = 45_000;
/** No replica takes over from a live one sooner than a send may take. */
const SEND_MS = 15_000;

export interface Sender {
  name: string;
  ended: boolean;
  /** When it last crashed, was frozen or failed to reach the database. */
  troubledUntil: number;
}

export interface Request {
  channel: string;
  key: string;
  body: string;
  sender: Sender;
  outcome: string;
  /** The receiver acted on it, whether or not the sender learnt so. */
  taken: boolean;
}

interface Subscription {
  channel: string;
  selector: Record<string, string>;
  from: number;
  until?: { at: number; calmMs: number };
}

/** One event of one outage, on one channel. */
interface Telling {
  key: string;
  takenAtCalm?: number;
}

/** The calm time that a channel with these requests may take. Another channel's failures are no excuse. */
export function patienceMs({ context }: History, requests: Request[]) {
  const failed = requests.some(({ outcome }) => outcome !== 'accepted');
  const mayBeHeld = ['crash', 'freeze', 'database error', 'database outage'].some((kind) =>
    context.counts.has(kind),
  );
  return PROMPT_MS + (failed ? RETRY_MS : 0) + (mayBeHeld ? TAKEOVER_MS : 0);
}

/** Judges what the receivers get, and what they do not. */
export class Pages {
  readonly #history: History;
  readonly #outages: Outages;
  readonly #subscriptions: Subscription[] = [];
  readonly #requests: (Request & { at: number })[] = [];
  readonly #tellings = new Map<string, Telling>();

  constructor(history: History, outages: Outages) {
    this.#history = history;
    this.#outages = outages;
  }

  subscribed(channel: string, selector: Record<string, string>) {
    const subscription: Subscription = { channel, selector, from: this.#history.now };
    this.#subscriptions.push(subscription);
    return subscription;
  }

  unsubscribed(subscription: Subscription) {
    subscription.until = { at: this.#history.now, calmMs: this.#history.calmMs };
  }

  received(request: Request) {
    const { context, now } = this.#history;
    const { channel, key, sender, outcome } = request;
    const { type, data } = JSON.parse(request.body);
    const ids: string[] = data.episodes.map(({ id }) => id);
    context.note(`send ${outcome}`, `${sender.name} to ${channel}: ${type} ${ids.join(' ')} ${key}`);
    this.#checkRepeat(request);
    this.#requests.push({ ...request, at: now });
    for (const id of ids) {
      const outage = this.#outages.all.get(id);
      if (outage?.announced) this.#told(request, type, outage, ids);
      else context.fail('no false page', `${channel} was told of ${id}, which is held or was never recorded`);
    }
  }

  /** Checks that nothing is late, and says whether nothing more is to come. */
  check() {
    const { context, calmMs } = this.#history;
    let settled = true;
    for (const outage of this.#outages.all.values()) {
      for (const channel of new Set(this.#subscriptions.map((subscription) => subscription.channel))) {
        const owed = this.#owed(channel, outage);
        if (!owed) continue;
        settled = false;
        if (calmMs - owed.since > PROMPT_MS && calmMs - owed.since > this.#patienceMs(channel))
          context.fail(owed.rule, `${channel} still waits for the ${owed.what} of ${outage.id}`);
      }
    }
    return settled;
  }

  #owed(channel: string, outage: Outage) {
    const { announced, ended } = outage;
    if (!announced) return undefined;
    const opening = this.#telling(channel, 'agent.offline', outage);
    if (opening?.takenAtCalm === undefined) {
      // Routing may see the subscriptions of any moment shortly after the opening.
      const isOwed = this.#subscriptionsFor(channel, outage).some(
        ({ from, until }) => from < announced.at && (!until || until.calmMs > announced.calmMs + PROMPT_MS),
      );
      return isOwed || opening
        ? ({ rule: 'no missed page', what: 'opening', since: announced.calmMs } as const)
        : undefined;
    }
    if (ended === undefined || this.#telling(channel, 'agent.online', outage)?.takenAtCalm !== undefined)
      return undefined;
    return {
      rule: 'closes what it opens',
      what: 'end',
      since: Math.max(ended.calmMs, opening.takenAtCalm),
    } as const;
  }

  #patienceMs(channel: string) {
    return patienceMs(
      this.#history,
      this.#requests.filter((sent) => sent.channel === channel),
    );
  }

  #checkRepeat({ key, body, channel, sender }: Request) {
    const { context, now } = this.#history;
    const earlier = this.#requests.filter((sent) => sent.key === key);
    if (earlier.some((sent) => sent.body !== body || sent.channel !== channel))
      context.fail('one page', `${key} was sent with two bodies, or to two channels`);
    const accepted = earlier.findLast(({ outcome }) => outcome === 'accepted');
    if (!accepted) return;
    context.note('repeat with the same key', key);
    const { troubledUntil, ended } = accepted.sender;
    const wentUnrecorded = troubledUntil >= accepted.at && (ended || now - accepted.at >= SEND_MS);
    const wasOvertaken = sender !== accepted.sender && sender.troubledUntil >= accepted.at;
    if (!wentUnrecorded && !wasOvertaken)
      context.fail('one page', `${key} was accepted, and sent again for no reason`);
  }

  #told({ channel, key, taken }: Request, type: string, outage: Outage, members: string[]) {
    const { context, calmMs } = this.#history;
    const known = this.#telling(channel, type, outage);
    if (known && known.key !== key)
      context.fail('one page', `${channel} got ${type} of ${outage.id} under two keys`);
    if (!known && type === 'agent.offline') this.#checkOpening(channel, outage, members);
    if (type === 'agent.online') {
      if (!outage.ended) context.fail('closes what it opens', `${outage.id} has not ended`);
      if (this.#telling(channel, 'agent.offline', outage)?.takenAtCalm === undefined)
        context.fail('closes what it opens', `${channel} got the end of ${outage.id} without its opening`);
    }
    const takenAtCalm = known?.takenAtCalm ?? (taken ? calmMs : undefined);
    this.#tellings.set(`${channel} ${type} ${outage.id}`, { key, takenAtCalm });
  }

  #checkOpening(channel: string, outage: Outage, members: string[]) {
    const { context, disturbedUntil } = this.#history;
    const { at = 0, transaction } = outage.announced ?? {};
    if (!this.#subscriptionsFor(channel, outage).some(({ until }) => !until || until.at >= at))
      context.fail('no false page', `${channel} is not subscribed to ${outage.id}`);
    if (members[0] !== outage.id) return;
    if (members.length > 1) context.note('shared request', `${members.length} openings`);
    // After an error, events are routed one by one.
    if (disturbedUntil > at) return;
    const waiting = [...this.#outages.all.values()].filter((other) => this.#owed(channel, other));
    for (const other of waiting) {
      if (other.announced?.transaction !== transaction || members.includes(other.id)) continue;
      const isHeldBack = waiting.some(
        ({ subject, opened }) => subject.id === other.subject.id && opened.at < other.opened.at,
      );
      if (!isHeldBack && !this.#telling(channel, 'agent.offline', other))
        context.fail('one message', `${outage.id} and ${other.id} were confirmed together and sent apart`);
    }
  }

  #subscriptionsFor(channel: string, outage: Outage) {
    return this.#subscriptions.filter(
      (subscription) => subscription.channel === channel && hasLabels(outage.labels, subscription.selector),
    );
  }

  #telling(channel: string, type: string, { id }: Outage) {
    return this.#tellings.get(`${channel} ${type} ${id}`);
  }
}
