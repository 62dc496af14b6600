import { sql } from 'kysely';
import type { AuditEntry } from '../audit/log.js';
import { type AuditLog, SYSTEM_ACTOR } from '../audit/log.js';
import type { Database, Transaction } from '../db/database.js';
import type { Consumer, OutboxEntry, Plan } from '../db/outbox.js';
import { drainOutbox, enqueue, takeTurn } from '../db/outbox.js';
import { yieldToIo } from '../support/async/clock.js';
import { isolateFailures } from '../support/async/isolate.js';
import { chunks, distinct, pluck } from '../support/collections.js';
import type { Log } from '../support/log.js';
import { SECOND } from '../support/time.js';
import type { Moment } from '../time/steady-time.js';
import { readMoment } from '../time/steady-time.js';
import type { WatchClock } from '../time/watched-time.js';
import { groupOutages } from './incidents/grouping.js';
import { Ledger } from './incidents/ledger.js';
import { routeNotices } from './notices.js';
import { DriftScan } from './outages/drift.js';
import type { Prompt, Step } from './outages/review.js';
import { Review } from './outages/review.js';
import { hasUnroutedEvent, reviewChildrenOf } from './outages/store.js';
import { audienceOf } from './threads/audience.js';
import { queueReminders } from './threads/reminders.js';
import { tellThreads } from './threads/threads.js';
import { tellWebhooks } from './threads/webhooks.js';

export interface RouterOptions {
  db: Database;
  audit: AuditLog;
  watchClock: WatchClock;
  log: Log;
}

const BATCH_SIZE = 500;
const RETRY_MS = 5 * SECOND;

/** Call this after the audit append, whose lock keeps the outbox in commit order. */
async function triggerRules(tx: Transaction, steps: Step[]): Promise<void> {
  if (steps.every(({ trigger }) => trigger === null)) return;
  const rules = await tx.query.selectFrom('stillhere_rules').select('project').distinct().execute();
  const withRules = new Set(pluck(rules, 'project'));
  const createdAt = tx.engine.now();
  await enqueue(
    tx,
    steps.flatMap(({ trigger: event, episode: { project, seq, agentId } }) =>
      event && withRules.has(project)
        ? [{ consumer: 'rules' as const, event, project, episodeSeq: seq, agentId, createdAt }]
        : [],
    ),
  );
}

function releaseEntriesOf(steps: Step[]): AuditEntry[] {
  return steps
    .filter(({ releasedFrom }) => releasedFrom !== null)
    .map(({ episode: { id, project, agentId }, releasedFrom }) => ({
      project,
      actor: SYSTEM_ACTOR,
      action: 'episode.released',
      target: agentId,
      details: { episodeId: id, heldBy: releasedFrom },
    }));
}

/**
 * Turns what happens to episodes into outages, incidents and what each channel is owed. An event, a timer and a
 * change of settings all lead to the same review, which goes by what is true now.
 */
export class Router {
  readonly #options: RouterOptions;
  readonly #drift = new DriftScan();
  readonly #consumer: Consumer = { name: 'subscriptions', plan: (entries) => this.#planEvents(entries) };

  constructor(options: RouterOptions) {
    this.#options = options;
  }

  /** Does one batch of each kind of work, and says how much that was. */
  async route(): Promise<number> {
    const { db, log, watchClock } = this.#options;
    const moment = await readMoment(db);
    const events = await drainOutbox(db, this.#consumer, moment.steady, log);
    // Timers go by the time that reviews judge by, or one could come due before its review agrees.
    const watched = await watchClock.confirmed(db);
    const reviews = await this.#reviewDue(watched);
    await this.#endIncidents(watched);
    // A reminder waits for the reviews, one of which may find that its outage is silenced.
    const isCaughtUp = reviews < BATCH_SIZE && !this.#drift.hasMore;
    return events + reviews + (isCaughtUp ? await queueReminders(db, moment) : 1);
  }

  async #planEvents(entries: OutboxEntry[]): Promise<Plan> {
    const prompts = entries.flatMap(({ episodeSeq, event }) =>
      episodeSeq === null ? [] : [{ episodeSeq, event }],
    );
    const plan = prompts.length > 0 ? await this.#plan(prompts) : undefined;
    return async (tx) => {
      await plan?.(tx);
      await routeNotices(tx, entries);
    };
  }

  async #plan(prompts: Prompt[]): Promise<Plan> {
    const { db, audit, watchClock } = this.#options;
    const watched = await watchClock.confirmed(db);
    const review = new Review(db, watched);
    const reviewed = await review.run(prompts);
    const { steps } = reviewed;
    const ledger = await groupOutages(db, watched, reviewed, review.outages);
    const audience = await audienceOf(db, watched.now, reviewed, review.outages);
    return async (tx) => {
      await review.save(tx);
      await ledger.save(tx);
      await reviewChildrenOf(tx, distinct(steps.map(({ outage }) => outage.agentKey)), watched.steady);
      await tellWebhooks(tx, audience);
      await tellThreads(tx, audience, ledger, await readMoment(tx));
      await audit.append(tx, releaseEntriesOf(steps));
      await triggerRules(tx, steps);
    };
  }

  async #reviewDue(moment: Moment): Promise<number> {
    const { db, log } = this.#options;
    const due = await db.query
      .selectFrom('stillhere_outages as outage')
      .select('seq')
      .where('reviewAt', '<=', moment.steady)
      .orderBy('reviewAt')
      .orderBy('seq')
      .limit(BATCH_SIZE)
      .execute();
    const seqs = distinct([
      ...pluck(due, 'seq'),
      ...(due.length < BATCH_SIZE ? await this.#drift.next(db, moment) : []),
    ]);
    let reviewed = 0;
    for (const some of chunks(seqs, BATCH_SIZE)) {
      const done = await isolateFailures(
        some,
        (each) => this.#review(each),
        async (seq, err) => {
          if (db.engine.isOutage(err)) throw err;
          log.error({ err, seq }, 'An outage could not be reviewed, and will be tried again');
          await db.write((tx) =>
            tx.query
              .updateTable('stillhere_outages')
              .set({ reviewAt: moment.steady + RETRY_MS })
              .where('seq', '=', seq)
              .execute(),
          );
        },
      );
      reviewed += done.length;
      await yieldToIo();
    }
    return reviewed;
  }

  /** Gives those that it reviewed. */
  async #review(seqs: number[]): Promise<number[]> {
    const { db } = this.#options;
    let episodeSeqs: number[] = [];
    await takeTurn(db, 'subscriptions', async () => {
      const outages = await db.query
        .selectFrom('stillhere_outages as outage')
        .select('episodeSeq')
        .where(db.engine.isAnyOf('seq', seqs))
        .where(sql<boolean>`not ${hasUnroutedEvent}`)
        .orderBy('seq')
        .execute();
      episodeSeqs = pluck(outages, 'episodeSeq');
      return outages.length > 0
        ? this.#plan(episodeSeqs.map((episodeSeq) => ({ episodeSeq, event: undefined })))
        : undefined;
    });
    return episodeSeqs;
  }

  async #endIncidents({ steady }: Moment): Promise<void> {
    const { db, watchClock } = this.#options;
    const due = await db.query
      .selectFrom('stillhere_incidents')
      .select('seq')
      .where('reviewAt', '<=', steady)
      .limit(BATCH_SIZE)
      .execute();
    if (due.length === 0) return;
    await takeTurn(db, 'subscriptions', async () => {
      const ledger = new Ledger(db, await watchClock.confirmed(db));
      await ledger.read(pluck(due, 'seq'));
      await ledger.endIdle(pluck(due, 'seq'));
      return (tx) => ledger.save(tx);
    });
  }
}
