import type { Selectable } from 'kysely';
import { z } from 'zod';
import { TimeoutSeconds } from '../../agents/fields.js';
import { Labels } from '../../agents/labels.js';
import { type Queries, readNow, type Transaction } from '../../db/database.js';
import { fromJson, toJson } from '../../db/json.js';
import { beforeSeq, type Page, PageQuery, readPage } from '../../db/page.js';
import { nextSlot, Schedule } from '../../support/cron.js';
import { notFound, Refusal } from '../../support/errors.js';
import { line, Name, Timestamp } from '../../support/fields.js';
import { newId } from '../../support/ids.js';
import { toIso, toMs, toSeconds } from '../../support/time.js';
import type { SilenceTable } from '../tables.js';

export type SilenceRow = Selectable<SilenceTable>;

const Instant = z.iso.datetime({ offset: true, error: 'must be a time such as 2030-01-01T03:00:00Z' });

export const NewSilence = z.strictObject({
  name: Name.optional().describe('Config as code knows a recurring silence by this.'),
  selector: Labels.describe('Agents that have all of these labels; {} is every agent.'),
  reason: line(1000).min(1, 'must not be empty'),
  startsAt: Instant.optional().describe('Now by default.'),
  endsAt: Instant.optional(),
  durationSeconds: TimeoutSeconds.optional().describe(
    'Of each occurrence or, with no schedule, instead of endsAt.',
  ),
  schedule: Schedule.optional().describe('When each occurrence starts.'),
});
export type NewSilence = z.output<typeof NewSilence>;

export const Silence = z.object({
  id: z.string(),
  name: z.string().nullable(),
  selector: z.record(z.string(), z.string()),
  reason: z.string(),
  createdBy: z.string(),
  state: z.enum(['active', 'scheduled', 'ended']),
  window: z
    .object({ startsAt: Timestamp, endsAt: Timestamp })
    .nullable()
    .describe('The current or next occurrence.'),
  startsAt: Timestamp,
  endsAt: Timestamp.nullable(),
  schedule: z.object({ cron: z.string(), timeZone: z.string() }).nullable(),
  durationSeconds: z.number().nullable(),
});
export type Silence = z.output<typeof Silence>;

export const SilenceQuery = PageQuery.extend({
  ended: z.stringbool().default(false).describe('Include those that are over.'),
});
export type SilenceQuery = z.output<typeof SilenceQuery>;

export interface Occurrence {
  start: number;
  end: number;
}

/** The first occurrence that ends after the given time. */
export function occurrenceAfter(
  { startsAt, endsAt, schedule, durationMs }: SilenceRow,
  time: number,
): Occurrence | undefined {
  const slot =
    schedule === null || durationMs === null
      ? startsAt
      : nextSlot(fromJson(schedule), Math.max(time, startsAt) - durationMs);
  const start = Math.max(slot, startsAt);
  const end = Math.min(slot + (durationMs ?? Infinity), endsAt ?? Infinity);
  return start < end && time < end ? { start, end } : undefined;
}

export function toSilence(row: SilenceRow, now: number): Silence {
  const next = occurrenceAfter(row, now);
  return {
    id: row.id,
    name: row.name,
    selector: fromJson(row.selector),
    reason: row.reason,
    createdBy: row.createdBy,
    state: next ? (next.start <= now ? 'active' : 'scheduled') : 'ended',
    window: next ? { startsAt: toIso(next.start), endsAt: toIso(next.end) } : null,
    startsAt: toIso(row.startsAt),
    endsAt: toIso(row.endsAt),
    schedule: row.schedule === null ? null : fromJson(row.schedule),
    durationSeconds: toSeconds(row.durationMs),
  };
}

function endOf({ schedule, endsAt, durationSeconds }: NewSilence, startsAt: number): number | null {
  if (schedule && !durationSeconds)
    throw new Refusal('invalid', 'durationSeconds: is required with a schedule');
  if (!schedule && !endsAt === !durationSeconds) {
    throw new Refusal('invalid', 'endsAt: give either it or durationSeconds, since a silence must end');
  }
  if (endsAt) return Date.parse(endsAt);
  return schedule ? null : startsAt + toMs(durationSeconds ?? 0);
}

export async function createSilence(
  tx: Transaction,
  project: string,
  createdBy: string,
  input: NewSilence,
): Promise<Silence> {
  const now = await readNow(tx);
  const startsAt = input.startsAt ? Date.parse(input.startsAt) : now;
  const endsAt = endOf(input, startsAt);
  if (endsAt !== null && endsAt <= Math.max(now, startsAt))
    throw new Refusal('invalid', 'endsAt: must be in the future, and after startsAt');
  const row = await tx.query
    .insertInto('stillhere_silences')
    .values({
      id: newId('sil'),
      project,
      name: input.name,
      selector: toJson(input.selector),
      reason: input.reason,
      createdBy,
      startsAt,
      endsAt,
      schedule: input.schedule && toJson(input.schedule),
      durationMs: input.schedule && toMs(input.durationSeconds),
    })
    .returningAll()
    .executeTakeFirstOrThrow();
  return toSilence(row, now);
}

/** Ends it now. The row stays, because the agents that it covered are owed a fresh window. */
export async function endSilence(tx: Transaction, project: string, id: string): Promise<Silence> {
  const now = await readNow(tx);
  const row = await tx.query
    .updateTable('stillhere_silences')
    .set({ endsAt: now })
    .where('project', '=', project)
    .where('id', '=', id)
    .where((eb) => eb.or([eb('endsAt', 'is', null), eb('endsAt', '>', now)]))
    .returningAll()
    .executeTakeFirst();
  if (!row) throw notFound('current silence', id);
  return toSilence(row, now);
}

/** When the occurrences that have begun will all be over, which is now if none is running. */
export function closeOfRunning(row: SilenceRow, now: number): number {
  const hasBegun = (time: number): boolean => (occurrenceAfter(row, time)?.start ?? Infinity) <= now;
  if (!hasBegun(now)) return now;
  // A search, because thousands of occurrences can overlap.
  let [running, over] = [now, now + (row.durationMs ?? 0)];
  while (over - running > 1) {
    const middle = Math.floor((running + over) / 2);
    if (hasBegun(middle)) running = middle;
    else over = middle;
  }
  return over;
}

/** Stops a recurring silence from recurring. An occurrence that is running is not cut short. */
export async function retireSilence(tx: Transaction, row: SilenceRow): Promise<void> {
  const endsAt = closeOfRunning(row, await readNow(tx));
  await tx.query
    .updateTable('stillhere_silences')
    .set({ endsAt })
    .where('seq', '=', row.seq)
    .where((eb) => eb.or([eb('endsAt', 'is', null), eb('endsAt', '>', endsAt)]))
    .execute();
}

/** The projects' silences that had not ended by the given time. */
export function silencesSince(db: Queries, projects: string[], time: number): Promise<SilenceRow[]> {
  return db.query
    .selectFrom('stillhere_silences')
    .selectAll()
    .where(db.engine.isAnyOf('project', projects))
    .where((eb) => eb.or([eb('endsAt', 'is', null), eb('endsAt', '>', time)]))
    .orderBy('seq')
    .execute();
}

/** Newest first. */
export async function listSilences(
  db: Queries,
  project: string,
  filter: SilenceQuery,
): Promise<Page<Silence>> {
  const now = await readNow(db);
  let select = db.query
    .selectFrom('stillhere_silences')
    .selectAll()
    .where('project', '=', project)
    .where('seq', '<', beforeSeq(filter));
  if (!filter.ended) select = select.where((eb) => eb.or([eb('endsAt', 'is', null), eb('endsAt', '>', now)]));
  return readPage(
    select.orderBy('seq', 'desc'),
    filter,
    (row) => row.seq,
    (row) => toSilence(row, now),
  );
}
