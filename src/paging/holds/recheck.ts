import { lockAgents } from '../../agents/locks.js';
import { type AuditLog, SYSTEM_ACTOR } from '../../audit/log.js';
import type { Database, Queries, Transaction } from '../../db/database.js';
import { announceOpenings } from '../../detection/episodes/announce.js';
import { type EpisodeRow, lockEpisodes } from '../../detection/episodes/episodes.js';
import { groupBy } from '../../support/collections.js';
import type { Timelines } from '../../time/watched-time.js';
import { readHolds } from './holds.js';

const BATCH_SIZE = 500;

async function review(
  tx: Transaction,
  audit: AuditLog,
  timelines: Timelines,
  due: { seq: number; agentKey: number }[],
): Promise<EpisodeRow[]> {
  // As for a claim: an agent that has just returned must yield nothing.
  const agents = await lockAgents(
    tx,
    due.map(({ agentKey }) => agentKey),
  )
    .select('lastSeen')
    .execute();
  const anchors = new Map(agents.map(({ key, lastSeen }) => [key, lastSeen]));
  const locked = await lockEpisodes(
    tx,
    tx.engine.isAnyOf(
      'seq',
      due.map(({ seq }) => seq),
    ),
  )
    .clearSelect()
    .selectAll()
    .where('heldBy', 'is not', null)
    .where('endedAt', 'is', null)
    .execute();
  const episodes = locked.filter(
    ({ reason, agentKey, lastSeen }) => reason === 'pool_below_minimum' || anchors.get(agentKey) === lastSeen,
  );
  const holdOf = await readHolds(tx, await timelines.confirmed(tx), episodes);
  const verdicts = episodes.map((episode) => {
    const hold = holdOf(episode);
    // Rules have heard of what a pool held. Under another hold's name they would miss its end.
    if (hold && episode.heldBy === 'pool') hold.heldBy = 'pool';
    return { episode, hold: hold ?? { heldBy: null, reviewAt: null } };
  });
  for (const alike of groupBy(verdicts, ({ hold }) => JSON.stringify(hold)).values()) {
    const seqs = alike.map(({ episode }) => episode.seq);
    await tx.query
      .updateTable('agent_offline_alerts')
      .set({ ...alike[0]?.hold })
      .where(tx.engine.isAnyOf('seq', seqs))
      .execute();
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
  const released = changed.map(({ episode, hold }) => Object.assign(episode, hold));
  await announceOpenings(tx, released, formerHolds);
  return released;
}

/** Looks again at one batch of held episodes, and announces those that nothing holds any more. */
export async function releaseHeld(
  db: Database,
  audit: AuditLog,
  timelines: Timelines,
): Promise<{ released: number; more: boolean }> {
  const { steady } = await timelines.confirmed(db);
  const due = await db.query
    .selectFrom('agent_offline_alerts')
    .select(['seq', 'agentKey'])
    .where('reviewAt', '<=', steady)
    .orderBy('reviewAt')
    .limit(BATCH_SIZE)
    .execute();
  const released = due.length === 0 ? [] : await db.write((tx) => review(tx, audit, timelines, due));
  return { released: released.length, more: due.length === BATCH_SIZE };
}

/** Steady. When some agent or held episode is next due for a look. */
export async function nextLookAt(db: Queries): Promise<number> {
  const agent = await db.query
    .selectFrom('agents')
    .select('checkAt')
    .where('checkAt', 'is not', null)
    .orderBy('checkAt')
    .limit(1)
    .executeTakeFirst();
  const held = await db.query
    .selectFrom('agent_offline_alerts')
    .select('reviewAt')
    .where('reviewAt', 'is not', null)
    .orderBy('reviewAt')
    .limit(1)
    .executeTakeFirst();
  return Math.min(agent?.checkAt ?? Infinity, held?.reviewAt ?? Infinity);
}
