import { type Channel, isRejection } from '../inbox/channel.js';
import { Webhook } from '../inbox/webhook.js';
import type { Episode } from '../truth/subject.js';
import type { Evidence } from './evidence.js';
import type { Told } from './told.js';

/** An agent that is added again under its old id has a new ending to its name. */
function idOf({ subject }: Episode) {
  return subject.name.replace(/-v\d+$/, '');
}

/** Rule 6: once a live page is queued, at most one send of old news starts ahead of it. */
export class LiveNews {
  readonly #evidence: Evidence;
  readonly #told: Told;
  /** By channel and episode. */
  readonly #passed = new Set<string>();

  constructor(evidence: Evidence, told: Told) {
    this.#evidence = evidence;
    this.#told = told;
  }

  /** Takes the channel's latest request, which is only about what is over, and was composed since that time. */
  sentBacklog(channel: Channel, from: number, about: Episode[] = []) {
    const { history } = this.#evidence;
    const { key } = channel.requests[channel.requests.length - 1];
    const before = channel.requests.slice(0, -1).findLast((sent) => sent.key === key);
    // A message that met an outage keeps its place, since it may have arrived. A rejected one does not.
    if ((before && !isRejection(before.outcome)) || from < history.now - 1000) return;
    for (const episode of this.#told.queuedFor(channel)) {
      if (this.#followsOwnNews(channel, episode, about)) continue;
      const wait = `${channel.name} ${episode.id}`;
      if (this.#passed.has(wait))
        history.context.fail(
          'rule 6',
          `on ${channel.name}, ${episode.subject.name} waits behind two sends of old news`,
        );
      this.#passed.add(wait);
    }
  }

  /** A webhook gets each agent's events in their order. */
  #followsOwnNews(channel: Channel, live: Episode, about: Episode[]) {
    if (!(channel instanceof Webhook)) return false;
    return [...this.#evidence.world.episodes.values()].some((other) => {
      const end = channel.ends.get(other);
      const isOut =
        end !== undefined && (end.takenAtMs !== undefined || end.rejectedWith) && !about.includes(other);
      return other !== live && idOf(other) === idOf(live) && !isOut;
    });
  }
}
