import type { Insertable } from 'kysely';
import { z } from 'zod';
import type { Queries, Transaction } from '../db/database.js';
import { fromJson } from '../db/json.js';
import { beforeSeq, type Page, type PageQuery, readPage } from '../db/page.js';
import { indexBy } from '../support/collections.js';
import { Timestamp } from '../support/fields.js';
import { toIso } from '../support/time.js';
import { summaryOf } from './incidents/incidents.js';
import type { BellTable } from './tables.js';
import { sinceLine } from './wording/phrases.js';
import { incidentEndTitle, troubleTitle } from './wording/titles.js';

export const BellItem = z.object({
  id: z.number().describe('Higher is newer.'),
  event: z.string(),
  title: z.string(),
  text: z.string(),
  incidentId: z.string().nullable(),
  createdAt: Timestamp,
});
export type BellItem = z.output<typeof BellItem>;

export async function ringBell(tx: Transaction, items: Insertable<BellTable>[]): Promise<void> {
  if (items.length > 0) await tx.query.insertInto('stillhere_bell').values(items).execute();
}

/** Newest first. A storm is one item, whose title grows with it. */
export async function listBell(db: Queries, project: string, page: PageQuery): Promise<Page<BellItem>> {
  const select = db.query
    .selectFrom('stillhere_bell')
    .selectAll()
    .where('project', '=', project)
    .where('seq', '<', beforeSeq(page));
  const { items, nextCursor } = await readPage(select.orderBy('seq', 'desc'), page, 'seq', (row) => row);
  const rows = await db.query
    .selectFrom('stillhere_incidents')
    .selectAll()
    .where(
      db.engine.isAnyOf(
        'seq',
        items.flatMap(({ incidentSeq }) => incidentSeq ?? []),
      ),
    )
    .execute();
  const incidents = indexBy(rows, (row): number | null => row.seq);
  return {
    nextCursor,
    items: items.map(({ seq, event, incidentSeq, notice, createdAt }) => {
      const item = { id: seq, event, createdAt: toIso(createdAt) };
      const incident = incidents.get(incidentSeq);
      const { title = '', text = '' } = notice === null ? {} : fromJson(notice);
      if (!incident || notice !== null) return { ...item, title, text, incidentId: incident?.id ?? null };
      const summary = summaryOf(incident);
      const words =
        event === 'agent.offline'
          ? { title: troubleTitle(summary), text: sinceLine(incident.reason, incident.silentFrom) }
          : { title: incidentEndTitle(summary), text: '' };
      return { ...item, ...words, incidentId: incident.id };
    }),
  };
}

const MAX_UNREAD = 100;

export async function countUnread(db: Queries, project: string, userId: string): Promise<number> {
  const mark = await db.query
    .selectFrom('stillhere_bell_marks')
    .select('readUpTo')
    .where('userId', '=', userId)
    .where('project', '=', project)
    .executeTakeFirst();
  const unread = await db.query
    .selectFrom('stillhere_bell')
    .select('seq')
    .where('project', '=', project)
    .where('seq', '>', mark?.readUpTo ?? 0)
    .limit(MAX_UNREAD)
    .execute();
  return unread.length;
}

export async function markRead(
  tx: Transaction,
  project: string,
  userId: string,
  readUpTo: number,
): Promise<void> {
  await tx.query
    .insertInto('stillhere_bell_marks')
    .values({ userId, project, readUpTo })
    .onConflict((conflict) => conflict.columns(['userId', 'project']).doUpdateSet({ readUpTo }))
    .execute();
}
