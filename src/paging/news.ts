import type { Transaction } from '../db/database.js';
import type { OutboxEntry } from '../db/outbox.js';
import type { ChannelType } from '../delivery/channels/common/channel-type.js';
import { type EpisodeRow, episodesBySeq } from '../detection/episodes/episodes.js';
import { pluck } from '../support/collections.js';
import {
  asPeopleKnowIt,
  continueOutage,
  finishSettling,
  mustSettle,
  SETTLED,
  settlingAgents,
  startSettling,
} from './flapping.js';

/** An event, and who is to be told of it. */
export interface News extends Pick<OutboxEntry, 'event' | 'project' | 'notice' | 'createdAt'> {
  episode?: EpisodeRow;
  /** Everyone, unless given. */
  audience?: ChannelType['audience'];
}

/**
 * Machines are told of every episode as it opens and ends. For people, an agent with a stable period is down from
 * its first episode until it has stayed up that long after its last.
 */
export async function newsOf(tx: Transaction, entries: OutboxEntry[], steady: number): Promise<News[]> {
  const episodes = await episodesBySeq(tx, pluck(entries, 'episodeSeq'));
  const settling = await settlingAgents(
    tx,
    [...episodes.values()].map(({ agentKey }) => agentKey),
  );
  const news: News[] = [];
  for (const entry of entries) {
    const episode = episodes.get(entry.episodeSeq);
    if (!episode) {
      news.push(entry);
    } else if (entry.event === 'agent.offline') {
      if (settling.has(episode.agentKey)) await continueOutage(tx, episode);
      news.push({ ...entry, episode, audience: episode.continues === null ? undefined : 'machines' });
    } else if (entry.event === SETTLED) {
      if (await finishSettling(tx, episode)) {
        news.push({
          ...entry,
          event: 'agent.online',
          episode: await asPeopleKnowIt(tx, episode, episodes),
          audience: 'people',
        });
      }
    } else if (mustSettle(episode)) {
      await startSettling(tx, episode, steady);
      settling.add(episode.agentKey);
      news.push({ ...entry, episode, audience: 'machines' });
    } else if (episode.continues === null) {
      news.push({ ...entry, episode });
    } else {
      news.push(
        { ...entry, episode, audience: 'machines' },
        { ...entry, episode: await asPeopleKnowIt(tx, episode, episodes), audience: 'people' },
      );
    }
  }
  return news;
}
