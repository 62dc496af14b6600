import { sql } from 'kysely';
import { z } from 'zod';
import type { Queries, Transaction } from '../db/database.js';
import { isFound } from '../db/expressions.js';
import { fromJson } from '../db/json.js';
import type { Consumer, OutboxEntry } from '../db/outbox.js';
import { beforeSeq, type Page, type PageQuery, readPage } from '../db/page.js';
import { chunks, pluck } from '../support/collections.js';
import { Timestamp } from '../support/fields.js';
import { toIso } from '../support/time.js';
import { withdrawCalls } from './calls.js';
import { FIRING_OUTCOMES } from './tables.js';

export const Firing = z.object({
  id: z.number(),
  episodeId: z.string(),
  agentId: z.string(),
  outcome: z.enum(FIRING_OUTCOMES),
  actions: z.array(z.object({ type: z.string(), result: z.string() })),
  error: z
    .string()
    .nullable()
    .describe('Why its call has not got through yet, while the webhook is failing.'),
  at: Timestamp.nullable(),
});
export type Firing = z.output<typeof Firing>;

/** Queues a firing for each rule that has the trigger. The rules run later, so one that fails cannot fail another. */
async function queueFirings(tx: Transaction, entries: OutboxEntry[]): Promise<void> {
  const rules = await tx.query
    .selectFrom('stillhere_rules as rule')
    .innerJoin('stillhere_projects as project', 'project.id', 'rule.project')
    .select(['rule.id', 'rule.project', 'rule.trigger'])
    .where('rule.enabled', '=', 1)
    .where('project.rulesStoppedAt', 'is', null)
    .orderBy('rule.name')
    .execute();
  const firings = entries.flatMap(({ project, event, episodeSeq }) =>
    rules.flatMap((rule) =>
      episodeSeq && rule.project === project && rule.trigger === event
        ? [{ ruleId: rule.id, episodeSeq }]
        : [],
    ),
  );
  for (const chunk of chunks(firings, 1000)) {
    await tx.query
      .insertInto('stillhere_firings')
      .values(chunk)
      .onConflict((conflict) => conflict.doNothing())
      .execute();
  }
  const ended = entries.flatMap(({ event, episodeSeq }) =>
    event === 'worker.online' ? (episodeSeq ?? []) : [],
  );
  if (ended.length > 0)
    await withdrawCalls(tx, sql`${tx.engine.isAnyOf('episodeSeq', ended)} and event <> 'worker.online'`);
}

export const triggerRouter: Consumer = {
  name: 'rules',
  plan: async (entries) => (tx) => queueFirings(tx, entries),
};

/** For a query on `firing`: why its call has not been delivered yet, if the webhook is failing. */
const callError = sql<string | null>`(select channel."lastError" from stillhere_channels as channel
  join stillhere_deliveries as delivery on delivery."channelId" = channel.id and delivery."episodeSeq" = firing."episodeSeq"
  where channel."ruleId" = firing."ruleId" and delivery."deliveredAt" + 0 is null limit 1)`;

/** Newest first. */
export function listFirings(
  db: Queries,
  project: string,
  ruleId: string,
  page: PageQuery,
): Promise<Page<Firing>> {
  const select = db.query
    .selectFrom('stillhere_firings as firing')
    .innerJoin('agent_offline_alerts as episode', 'episode.seq', 'firing.episodeSeq')
    .select([
      'firing.seq as id',
      'episode.id as episodeId',
      'episode.agentId',
      'firing.outcome',
      'firing.results',
      'firing.at',
    ])
    .select(callError.as('error'))
    .where('episode.project', '=', project)
    .where('firing.ruleId', '=', ruleId)
    .where('firing.outcome', 'is not', null)
    .$narrowType<{ outcome: Firing['outcome'] }>()
    .where('firing.seq', '<', beforeSeq(page))
    .orderBy('firing.seq', 'desc');
  return readPage(select, page, 'id', ({ results, at, ...row }) => ({
    ...row,
    actions: results === null ? [] : fromJson(results),
    at: toIso(at),
  }));
}

/** Drops every firing and call that has not been carried out yet, and gives their episodes. */
export async function withdrawFirings(tx: Transaction): Promise<number[]> {
  const hasWaitingCall = isFound(sql`stillhere_channels as channel
    join stillhere_deliveries as delivery on delivery."channelId" = channel.id
    where channel."ruleId" = stillhere_firings."ruleId" and delivery."episodeSeq" = stillhere_firings."episodeSeq"
      and delivery."deliveredAt" + 0 is null`);
  const withdrawn = await tx.query
    .deleteFrom('stillhere_firings')
    .where(sql<boolean>`outcome is null or ${hasWaitingCall}`)
    .returning('episodeSeq')
    .execute();
  await withdrawCalls(tx, sql`true`);
  return pluck(withdrawn, 'episodeSeq');
}
