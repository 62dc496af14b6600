import type { Transaction } from '../db/database.js';
import { enqueue } from '../db/outbox.js';
import type { Trigger } from '../db/schema.js';
import type { EpisodeRow } from './episodes.js';

/**
 * A pool stands in for its members only towards people: rules still hear of each, so that it can
 * be restarted. Call this after the audit append, whose lock keeps the outbox in commit order.
 */
function announce(
  tx: Transaction,
  episodes: EpisodeRow[],
  event: string,
  triggerOf: (episode: EpisodeRow) => Trigger,
): Promise<void> {
  return enqueue(
    tx,
    episodes.flatMap((episode) => {
      const { seq, project, agentId, heldBy } = episode;
      const about = { project, episodeSeq: seq, agentId, createdAt: tx.engine.now() };
      return [
        ...(heldBy === null ? [{ consumer: 'subscriptions' as const, event, ...about }] : []),
        ...(heldBy === null || heldBy === 'pool'
          ? [{ consumer: 'rules' as const, event: triggerOf(episode), ...about }]
          : []),
      ];
    }),
  );
}

export function announceOpenings(tx: Transaction, episodes: EpisodeRow[]): Promise<void> {
  return announce(tx, episodes, 'agent.offline', ({ reason }) =>
    reason === 'failure' || reason === 'overrun' ? 'job.failed' : 'worker.offline',
  );
}

/** An episode that ends while it is held was never announced, so neither is its end. */
export function announceEnds(tx: Transaction, episodes: EpisodeRow[]): Promise<void> {
  return announce(tx, episodes, 'agent.online', () => 'worker.online');
}
