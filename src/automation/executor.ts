import { type AuditEntry, type AuditLog, SYSTEM_ACTOR } from '../audit/log.js';
import type { Database, Transaction } from '../db/database.js';
import { fromJson, toJson } from '../db/json.js';
import { ringBell } from '../paging/bell.js';
import type { ShownEpisodeRow } from '../paging/outages/episodes.js';
import { shownEpisodesBySeq } from '../paging/outages/episodes.js';
import { loneEndTitle, loneTitle } from '../paging/wording/titles.js';
import { yieldToIo } from '../support/async/clock.js';
import { isolateFailures } from '../support/async/isolate.js';
import { pluck } from '../support/collections.js';
import type { Log } from '../support/log.js';
import { backoffMs } from '../support/time.js';
import { type Moment, readMoment } from '../time/steady-time.js';
import { closeDueBreakers, firingsLeft, trip } from './breaker.js';
import { queueCall } from './calls.js';
import type { StoredAction } from './rule.js';
import { meetsConditions, type RuleRow } from './rule.js';
import { automationIsOn } from './rule-store.js';
import type { ActionResult, FiringOutcome } from './tables.js';

export interface ExecutorOptions {
  db: Database;
  audit: AuditLog;
  log: Log;
}

interface Pending {
  seq: number;
  episodeSeq: number;
  failures: number;
}

interface Fired {
  seq: number;
  episode: ShownEpisodeRow;
  outcome: FiringOutcome;
  results: ActionResult[];
}

const BATCH_SIZE = 100;
const MAX_FAILURES = 10;

async function act(
  tx: Transaction,
  rule: RuleRow,
  action: StoredAction,
  episode: ShownEpisodeRow,
  now: number,
): Promise<string> {
  const isEnd = rule.trigger === 'worker.online';
  if (action.type === 'notify') {
    const { agentName, endReason, reason } = episode;
    const title = isEnd ? loneEndTitle(agentName, endReason) : loneTitle(agentName, reason);
    const notice = toJson({
      title: `${rule.name}: ${title}`,
      text: action.message ?? '',
      data: { ruleId: rule.id, episodeId: episode.id },
    });
    await ringBell(tx, [
      {
        project: rule.project,
        event: 'rule.notify',
        incidentSeq: episode.incidentSeq,
        notice,
        createdAt: now,
      },
    ]);
    return 'notified';
  }
  if (action.type !== 'webhook') return 'no_target';
  if (!isEnd && episode.endedAt !== null) return 'already_ended';
  await queueCall(tx, rule, episode, now);
  return 'queued';
}

/** Stores the outcomes, and gives their audit rows. */
async function record(
  tx: Transaction,
  rule: RuleRow,
  firings: Fired[],
  { now, steady }: Moment,
): Promise<AuditEntry[]> {
  for (const { seq, outcome, results } of firings) {
    const countedAt = outcome === 'executed' || outcome === 'no_target' ? steady : null;
    await tx.query
      .updateTable('stillhere_firings')
      .set({ outcome, results: toJson(results), at: now, countedAt })
      .where('seq', '=', seq)
      .execute();
  }
  return firings.map(({ episode, outcome, results }) => ({
    project: rule.project,
    actor: SYSTEM_ACTOR,
    action: 'rule.fired',
    target: rule.id,
    details: {
      name: rule.name,
      trigger: rule.trigger,
      episodeId: episode.id,
      agentId: episode.agentId,
      outcome,
      actions: results,
    },
  }));
}

/** Every rule's every action passes through here: the kill switch, dry-run and the breaker hold for all. */
export class Executor {
  readonly #options: ExecutorOptions;

  constructor(options: ExecutorOptions) {
    this.#options = options;
  }

  /** Runs one batch for each rule that has work, and says how many firings it took up. */
  async runOnce(): Promise<number> {
    const { db, audit } = this.#options;
    await closeDueBreakers(db, audit);
    const { steady } = await readMoment(db);
    const pending = db.query
      .selectFrom('stillhere_firings')
      .where('outcome', 'is', null)
      .where((eb) => eb.or([eb('retryAt', 'is', null), eb('retryAt', '<=', steady)]));
    const rules = await db.query
      .selectFrom('stillhere_rules')
      .select('id')
      .where((eb) => eb.exists(pending.select('seq').where('ruleId', '=', eb.ref('stillhere_rules.id'))))
      .orderBy('name')
      .execute();
    let taken = 0;
    for (const { id } of rules) {
      const batch = await pending
        .select(['seq', 'episodeSeq', 'failures'])
        .where('ruleId', '=', id)
        .orderBy('seq')
        .limit(BATCH_SIZE)
        .execute();
      await isolateFailures(
        batch,
        (some) => this.#withRule(id, some, (...args) => this.#fire(...args)),
        (firing, err) => this.#onFailure(id, firing, err),
      );
      taken += batch.length;
      await yieldToIo();
    }
    return taken;
  }

  /** One transaction for one rule, with the rule locked, so that of several replicas one takes each firing. */
  async #withRule(
    id: string,
    wanted: Pending[],
    work: (
      tx: Transaction,
      rule: RuleRow,
      due: Omit<Fired, 'outcome' | 'results'>[],
      moment: Moment,
    ) => Promise<Fired[]>,
  ): Promise<Fired[]> {
    const { db, audit } = this.#options;
    return db.write(async (tx) => {
      const rule = await tx.query
        .selectFrom('stillhere_rules')
        .selectAll()
        .where('id', '=', id)
        .modifyEnd(tx.engine.lockRows)
        .executeTakeFirst();
      if (!rule) return [];
      const isWanted = tx.engine.isAnyOf('seq', pluck(wanted, 'seq'));
      const rows = await tx.query
        .selectFrom('stillhere_firings')
        .select(['seq', 'episodeSeq'])
        .where(isWanted)
        .where('outcome', 'is', null)
        .orderBy('seq')
        .execute();
      const episodes = await shownEpisodesBySeq(tx, pluck(rows, 'episodeSeq'));
      const due = rows.flatMap(({ seq, episodeSeq }) => {
        const episode = episodes.get(episodeSeq);
        return episode ? [{ seq, episode }] : [];
      });
      const moment = await readMoment(tx);
      const firings = await work(tx, rule, due, moment);
      const entries = await record(tx, rule, firings, moment);
      if (rule.trippedAt === null && firings.some(({ outcome }) => outcome === 'breaker_open'))
        entries.push(await trip(tx, rule, moment));
      // The firings that still have no outcome did not match the rule, or were stopped by the kill switch.
      await tx.query.deleteFrom('stillhere_firings').where(isWanted).where('outcome', 'is', null).execute();
      await audit.append(tx, entries);
      for (const { outcome } of firings) tx.afterCommit('ruleFired', { project: rule.project, outcome });
      return firings;
    });
  }

  async #fire(
    tx: Transaction,
    rule: RuleRow,
    due: Omit<Fired, 'outcome' | 'results'>[],
    moment: Moment,
  ): Promise<Fired[]> {
    if (rule.enabled === 0 || !(await automationIsOn(tx, rule.project))) return [];
    const conditions = fromJson(rule.conditions);
    const actions = fromJson(rule.actions);
    let left = await firingsLeft(tx, rule, moment);
    const firings: Fired[] = [];
    for (const firing of due.filter(({ episode }) => meetsConditions(episode, conditions))) {
      const withheld = rule.dryRun === 1 ? 'dry_run' : left-- <= 0 ? 'breaker_open' : undefined;
      const results: ActionResult[] = [];
      for (const action of actions) {
        results.push({
          type: action.type,
          result: withheld ?? (await act(tx, rule, action, firing.episode, moment.now)),
        });
      }
      const outcome =
        withheld ??
        (results.every(({ result }) => result === 'no_target' || result === 'already_ended')
          ? 'no_target'
          : 'executed');
      firings.push({ ...firing, outcome, results });
    }
    return firings;
  }

  async #onFailure(ruleId: string, firing: Pending, err: unknown): Promise<void> {
    const { db, log } = this.#options;
    if (db.engine.isOutage(err)) throw err;
    log.error({ err, ruleId }, 'A rule failed');
    const failures = firing.failures + 1;
    if (failures >= MAX_FAILURES) {
      await this.#withRule(ruleId, [firing], async (_tx, _rule, due) =>
        due.map((each) => ({ ...each, outcome: 'failed', results: [] })),
      );
      return;
    }
    await db.write(async (tx) => {
      const retryAt = (await readMoment(tx)).steady + backoffMs(failures);
      await tx.query
        .updateTable('stillhere_firings')
        .set({ failures, retryAt })
        .where('seq', '=', firing.seq)
        .execute();
    });
  }
}
