import type { Transaction } from '../../db/database.js';
import { enqueue } from '../../db/outbox.js';
import type { OutboxConsumer } from '../../db/schema.js';
import type { HoldReason } from '../tables.js';
import type { EpisodeRow } from './episodes.js';

/** The events that automation rules can act on. */
export const TRIGGERS = ['worker.offline', 'worker.online', 'job.failed'] as const;
type Trigger = (typeof TRIGGERS)[number];

/** A pool pages people instead of its members. Rules still get each member's events, so that they can restart it. */
function consumersOf(heldBy: HoldReason | null): OutboxConsumer[] {
  if (heldBy === null) return ['subscriptions', 'rules'];
  return heldBy === 'pool' ? ['rules'] : [];
}

/** Call this after the audit append, whose lock keeps the outbox in commit order. */
function announce(
  tx: Transaction,
  episodes: EpisodeRow[],
  eventsOf: (episode: EpisodeRow) => { subscriptions: string; rules: Trigger },
  formerHolds?: Map<number, HoldReason | null>,
): Promise<void> {
  return enqueue(
    tx,
    episodes.flatMap((episode) => {
      const { seq, project, agentId, heldBy } = episode;
      const about = { project, episodeSeq: seq, agentId, createdAt: tx.engine.now() };
      const former = formerHolds?.get(seq);
      const told = former ? consumersOf(former) : [];
      return consumersOf(heldBy)
        .filter((consumer) => !told.includes(consumer))
        .map((consumer) => ({ consumer, event: eventsOf(episode)[consumer], ...about }));
    }),
  );
}

/** `formerHolds` gives each episode's earlier hold, so that a consumer that already has the opening is skipped. */
export function announceOpenings(
  tx: Transaction,
  episodes: EpisodeRow[],
  formerHolds?: Map<number, HoldReason | null>,
): Promise<void> {
  return announce(
    tx,
    episodes,
    ({ reason }) => ({
      subscriptions: 'agent.offline',
      rules: reason === 'failure' || reason === 'overrun' ? 'job.failed' : 'worker.offline',
    }),
    formerHolds,
  );
}

/** An episode that ends while it is held was never announced, so neither is its end. */
export function announceEnds(tx: Transaction, episodes: EpisodeRow[]): Promise<void> {
  return announce(tx, episodes, () => ({ subscriptions: 'agent.online', rules: 'worker.online' }));
}
