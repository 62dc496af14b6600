import type { Queries, Transaction } from '../../db/database.js';
import type { EpisodeRow } from '../../detection/episodes/episodes.js';
import type { Outages, Subject } from '../../detection/services.js';
import { distinct, pluck, zip } from '../../support/collections.js';
import type { WatchedTime } from '../../time/watched-time.js';
import type { HoldReason } from '../holds/hold.js';
import { reasonOfHold } from '../holds/hold.js';
import { readHolds } from '../holds/holds.js';
import { troubleOf } from '../holds/troubles.js';
import { openOutagesOf } from './store.js';

/** Gives each new episode an outage of its own, which waits for routing. That joins it to an earlier one if need be. */
async function openOutages(
  tx: Transaction,
  watched: WatchedTime,
  opened: [EpisodeRow, Subject][],
): Promise<Map<number, HoldReason | null>> {
  const troubles = opened.map(([episode, subject]) => troubleOf(episode, subject, undefined, watched.now));
  const { holdOf } = await readHolds(tx, watched, troubles);
  const outages = zip(opened, troubles).map(([[episode], trouble]) => {
    const { seq, project, agentKey, poolKey, agentName, labels, reason, detail, since } = episode;
    return {
      seq,
      project,
      agentKey,
      poolKey,
      labels,
      reason,
      detail,
      since,
      name: agentName,
      parentKey: trouble.parentKey,
      state: 'held' as const,
      hold: holdOf(trouble)?.kind ?? ('unrouted' as const),
      episodeSeq: seq,
      episodeCount: 1,
      isUnconfirmed: Number(episode.doubt !== null),
    };
  });
  const links = outages.map(({ seq, hold }) => ({
    episodeSeq: seq,
    outageSeq: seq,
    heldBy: reasonOfHold(hold),
  }));
  await tx.query.insertInto('stillhere_outages').values(outages).execute();
  await tx.query.insertInto('stillhere_outage_episodes').values(links).execute();
  return new Map(links.map(({ episodeSeq, heldBy }) => [episodeSeq, heldBy]));
}

/** A pool's hold does not count: a pool that has enough members without it needs no page for it. */
async function awaitingPage(db: Queries, agentKeys: number[]): Promise<Set<number>> {
  const outages = await openOutagesOf(db, 'agentKey', agentKeys);
  const waiting = outages.filter(({ state, hold }) => state === 'held' && reasonOfHold(hold) !== 'pool');
  return new Set(distinct(pluck(waiting, 'agentKey')));
}

export const outages: Outages = { open: openOutages, awaitingPage };
