import { type AuditEntry, type AuditLog, SYSTEM_ACTOR } from '../audit/log.js';
import type { AuditedTransaction, Database, Transaction } from '../db/database.js';
import { raiseNotice } from '../db/outbox.js';
import { single } from '../support/collections.js';
import { formatDuration, toSeconds } from '../support/time.js';
import { type Moment, readMoment } from '../time/steady-time.js';
import type { RuleRow } from './rule.js';
import { endTripNotice, ruleStore } from './rule-store.js';

/** How many more times the rule may fire now. The count is in the database, so replicas share it. */
export async function firingsLeft(tx: Transaction, rule: RuleRow, { steady }: Moment): Promise<number> {
  if (rule.trippedAt !== null) return 0;
  const { count } = await tx.query
    .selectFrom('stillhere_firings')
    .select((eb) => eb.fn.countAll<number>().as('count'))
    .where('ruleId', '=', rule.id)
    .where('countedAt', '>', steady - rule.windowMs)
    .where('seq', '>', rule.countFrom)
    .executeTakeFirstOrThrow();
  return rule.maxFirings - count;
}

/** Opens the breaker for a whole window. Otherwise a long storm would trip it again each time a firing aged out. */
export async function trip(tx: Transaction, rule: RuleRow, { now, steady }: Moment): Promise<AuditEntry> {
  const { id, project, name, maxFirings, windowMs } = rule;
  await tx.query
    .updateTable('stillhere_rules')
    .set({ trippedAt: now, closesAt: steady + windowMs })
    .where('id', '=', id)
    .execute();
  const window = formatDuration(windowMs);
  await raiseNotice(tx, 'rule.tripped', project, {
    title: `The rule ${name} was stopped by its circuit breaker`,
    text: `It fired ${maxFirings} times within ${window}. It does nothing for the next ${window}, unless it is reset.`,
    data: { ruleId: id },
    standing: { topic: `rule ${id}`, isOver: false },
  });
  const details = { name, maxFirings, windowSeconds: toSeconds(windowMs) };
  return { project, actor: SYSTEM_ACTOR, action: 'rule.breaker_tripped', target: id, details };
}

/** Closes a rule's breaker, and starts its count from zero. */
export async function resetBreaker(tx: AuditedTransaction, id: string): Promise<RuleRow> {
  const rule = single(await ruleStore.lock(tx, [id]));
  tx.record('rule.breaker_reset', id, { name: rule.name });
  if (rule.trippedAt !== null) await endTripNotice(tx, rule, 'is running again');
  const newest = tx.query
    .selectFrom('stillhere_firings')
    .select((eb) => eb.fn.coalesce(eb.fn.max('seq'), eb.lit(0)).as('seq'))
    .where('ruleId', '=', id)
    .where('countedAt', 'is not', null);
  return tx.query
    .updateTable('stillhere_rules')
    .set({ trippedAt: null, closesAt: null, countFrom: newest })
    .where('id', '=', id)
    .returningAll()
    .executeTakeFirstOrThrow();
}

export async function closeDueBreakers(db: Database, audit: AuditLog): Promise<void> {
  const { steady } = await readMoment(db);
  for (const { id } of await db.query
    .selectFrom('stillhere_rules')
    .select('id')
    .where('closesAt', '<=', steady)
    .execute()) {
    await db.write(async (tx) => {
      const closed = await tx.query
        .updateTable('stillhere_rules')
        .set({ trippedAt: null, closesAt: null })
        .where('id', '=', id)
        .where('closesAt', '<=', steady)
        .returning(['project', 'name'])
        .executeTakeFirst();
      if (!closed) return;
      const { project, name } = closed;
      await audit.append(tx, [
        { project, actor: SYSTEM_ACTOR, action: 'rule.breaker_closed', target: id, details: { name } },
      ]);
      await endTripNotice(tx, { id, project, name }, 'is running again');
    });
  }
}
