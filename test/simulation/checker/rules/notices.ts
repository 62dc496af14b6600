import { type Channel, isRejection, type Notice } from '../inbox/channel.js';
import { People } from '../inbox/people.js';
import { CLOSING_MS } from './ends.js';
import { type Evidence, PROMPT_MS } from './evidence.js';

/** Blindness is announced when it has lasted this long, and is over after this much calm. */
const BLIND_MS = 30_000;
const RECOVERY_MS = 15_000;
/** A channel is announced when it has failed for this long. */
const FAILING_MS = 300_000;

/** Since when every request to the channel has failed, if the last one has. */
function failingSince({ requests }: Channel) {
  return requests[requests.findLastIndex(({ outcome }) => outcome === 'accepted') + 1]?.at;
}

/** Rules 7 and 8: Stillhere says when it cannot watch or cannot deliver, only then, and ends what it has said. */
export class Notices {
  readonly #evidence: Evidence;
  /** The channel's time since which a notice or an end has been owed. */
  readonly #owedSinceMs = new Map<Notice | string, number>();
  readonly #judged = new Set<Notice>();

  constructor(evidence: Evidence) {
    this.#evidence = evidence;
  }

  /** Checks that nothing is late, and says whether nothing more is to come. */
  check() {
    const { channels, history } = this.#evidence;
    let settled = true;
    for (const channel of channels) {
      if (history.isBlind) this.#checkRetry(channel);
      for (const topic of this.#topicsOwedTo(channel)) {
        if ([...channel.notices.values()].some((each) => each.topic === topic && each.state !== 'unsent'))
          continue;
        settled = false;
        if (this.#waitedMs(`${channel.name} ${topic}`, channel.sendableMs) > PROMPT_MS)
          history.context.fail(
            topic === 'watch' ? 'rule 8' : 'rule 7',
            `${channel.name} is not told of trouble with the ${topic}`,
          );
      }
      for (const notice of channel.notices.values()) {
        this.#checkCause(channel, notice);
        if (notice.state !== 'open') continue;
        if (notice.topic === 'watch' || notice.isRejected) settled = false;
        if (notice.isRejected || !(channel.isRetired || this.#isOver(notice))) {
          this.#owedSinceMs.delete(notice);
          continue;
        }
        settled = false;
        if (this.#waitedMs(notice, channel.clearMs) > PROMPT_MS + (channel.isRetired ? CLOSING_MS : 0))
          history.context.fail('rule 7', `${channel.name} still has a notice open: ${notice.topic}`);
      }
    }
    return settled;
  }

  #waitedMs(what: Notice | string, nowMs: number) {
    const sinceMs = this.#owedSinceMs.get(what) ?? nowMs;
    this.#owedSinceMs.set(what, sinceMs);
    return nowMs - sinceMs;
  }

  #topicsOwedTo(channel: Channel) {
    const { channels, history } = this.#evidence;
    const { now, blindSpells } = history;
    if (channel.isRetired) return [];
    // The first refused heartbeat may come a beat after the spell begins, and never if every agent is dead.
    const hasSender = this.#evidence.world.agents.some(({ running }) => running);
    const isBlind =
      hasSender && blindSpells.some(({ from, to }) => Math.min(now, to) - from > BLIND_MS + 2000);
    const isSubscribed = channel.subscriptions.some(({ until }) => until === Infinity);
    // A pager hears of a failing channel only if they share agents.
    const isPager = channel instanceof People && channel.type === 'pagerduty';
    const failing =
      isPager || now < FAILING_MS
        ? []
        : channels.filter((other) => other !== channel && now - (failingSince(other) ?? now) > FAILING_MS);
    return [...(isBlind && isSubscribed ? ['watch'] : []), ...failing.map(({ name }) => `channel ${name}`)];
  }

  #channelOf({ topic }: Notice) {
    return this.#evidence.channels.findLast(({ name }) => `channel ${name}`.startsWith(topic));
  }

  #checkCause(channel: Channel, notice: Notice) {
    if (this.#judged.has(notice)) return;
    this.#judged.add(notice);
    const { context, now, calmMs } = this.#evidence.history;
    context.note(`notice: ${notice.topic.split(' ')[0]}`, channel.name);
    if (notice.topic === 'passing') return;
    const failed = this.#channelOf(notice)?.requests.find(({ outcome }) => outcome !== 'accepted');
    if (notice.topic === 'watch' ? now - calmMs < BLIND_MS : now - (failed?.at ?? now) < FAILING_MS - 2000)
      context.fail('no false page', `${channel.name} is told too soon of trouble with the ${notice.topic}`);
  }

  #isOver(notice: Notice) {
    const { history } = this.#evidence;
    if (notice.topic === 'passing') return true;
    if (notice.topic === 'watch') return history.now - history.disturbedUntil > RECOVERY_MS;
    const requests = this.#channelOf(notice)?.requests ?? [];
    return requests.at(-1)?.outcome === 'accepted' && !requests.some(({ outcome }) => isRejection(outcome));
  }

  /** Waits double from a second, and run on while Stillhere is blind. */
  #checkRetry({ name, requests, isRetired }: Channel) {
    const { context, now } = this.#evidence.history;
    const last = requests.at(-1);
    if (isRetired || !last || !['503', 'refused'].includes(last.outcome)) return;
    const failures = requests.filter(({ outcome }) => outcome !== 'accepted').length;
    if (now - last.at > 1000 * 2 ** (failures - 1) + PROMPT_MS)
      context.fail('rule 8', `a send to ${name} is not tried again while Stillhere is blind`);
  }
}
