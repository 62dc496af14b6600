import { lockAgents } from '../../agents/locks.js';
import { SYSTEM_ACTOR } from '../../audit/log.js';
import type { Transaction } from '../../db/database.js';
import { announceOpenings } from '../../detection/episodes/announce.js';
import { lockEpisodes } from '../../detection/episodes/episodes.js';
import { annotateEpisodes } from '../../detection/episodes/store.js';
import type { Detection } from '../../detection/services.js';
import { groupBy, pluck, single } from '../../support/collections.js';
import { readHolds } from './holds.js';

const BATCH_SIZE = 500;

async function recheck(
  tx: Transaction,
  { audit, watchClock }: Detection,
  due: { seq: number; agentKey: number }[],
): Promise<void> {
  // The agents are locked as for a claim, so that one which has just returned is not announced.
  const agents = await lockAgents(tx, pluck(due, 'agentKey')).select('lastSeen').execute();
  const anchors = new Map(agents.map(({ key, lastSeen }) => [key, lastSeen]));
  const locked = await lockEpisodes(tx, tx.engine.isAnyOf('seq', pluck(due, 'seq')))
    .clearSelect()
    .selectAll()
    .where('heldBy', 'is not', null)
    .where('endedAt', 'is', null)
    .execute();
  const episodes = locked.filter(
    ({ reason, agentKey, lastSeen }) => reason === 'pool_below_minimum' || anchors.get(agentKey) === lastSeen,
  );
  const holdOf = await readHolds(tx, await watchClock.confirmed(tx), episodes);
  const verdicts = episodes.map((episode) => {
    const hold = holdOf(episode);
    // Rules were told of an episode that a pool holds. It stays held by the pool, so that they are told of its end.
    if (hold && episode.heldBy === 'pool') hold.heldBy = 'pool';
    return { episode, hold: hold ?? { heldBy: null, reviewAt: null } };
  });
  for (const alike of groupBy(verdicts, ({ hold }) => JSON.stringify(hold)).values()) {
    const seqs = alike.map(({ episode }) => episode.seq);
    await annotateEpisodes(tx, tx.engine.isAnyOf('seq', seqs), single(alike).hold);
  }

  const changed = verdicts.filter(({ episode, hold }) => hold.heldBy !== episode.heldBy);
  await audit.append(
    tx,
    changed
      .filter(({ hold }) => hold.heldBy === null)
      .map(({ episode: { id, project, agentId, heldBy } }) => ({
        project,
        actor: SYSTEM_ACTOR,
        action: 'episode.released',
        target: agentId,
        details: { episodeId: id, heldBy },
      })),
  );
  const formerHolds = new Map(changed.map(({ episode }) => [episode.seq, episode.heldBy]));
  const moved = changed.map(({ episode, hold }) => Object.assign(episode, hold));
  await announceOpenings(tx, moved, formerHolds);
}

/** Checks one batch of held episodes, and announces those that nothing holds now. Says whether more are due. */
export async function recheckHolds(detection: Detection): Promise<boolean> {
  const { db, watchClock } = detection;
  const { steady } = await watchClock.confirmed(db);
  const due = await db.query
    .selectFrom('agent_offline_alerts')
    .select(['seq', 'agentKey'])
    .where('reviewAt', '<=', steady)
    .orderBy('reviewAt')
    .limit(BATCH_SIZE)
    .execute();
  if (due.length > 0) await db.write((tx) => recheck(tx, detection, due));
  return due.length === BATCH_SIZE;
}
