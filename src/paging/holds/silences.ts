import type { Selectable } from 'kysely';
import { z } from 'zod';
import { TimeoutSeconds } from '../../agents/fields.js';
import { Labels, ShownLabels } from '../../agents/labels.js';
import type { AuditedTransaction } from '../../db/database.js';
import { type Queries, readNow } from '../../db/database.js';
import { FieldTable, instant, json, nullable, seconds, text } from '../../db/fields.js';
import { fromJson } from '../../db/json.js';
import { beforeSeq, type Page, PageQuery, readPage } from '../../db/page.js';
import { Store } from '../../db/store.js';
import { pluck, single, zip } from '../../support/collections.js';
import { notFound, Refusal } from '../../support/errors.js';
import { line, Name, Timestamp } from '../../support/fields.js';
import { isReadable, Schedule, ShownSchedule } from '../../support/schedule/schedule.js';
import { nextSlot } from '../../support/schedule/slots.js';
import { inWords } from '../../support/schedule/words.js';
import { NEVER, toIso, toMs } from '../../support/time.js';
import type { SilenceTable } from '../tables.js';

export type SilenceRow = Selectable<SilenceTable>;

const Instant = z.iso.datetime({ offset: true, error: 'must be a time such as 2030-01-01T03:00:00Z' });

export const SILENCE_FIELDS = new FieldTable({
  name: {
    ...nullable(text('name')),
    schema: Name.optional().describe('Config as code knows a recurring silence by this.'),
  },
  selector: {
    ...json('selector', ShownLabels),
    schema: Labels.describe('Agents that have all of these labels; {} is every agent.'),
  },
  reason: { ...text('reason'), schema: line(1000).min(1, 'must not be empty') },
  startsAt: { ...instant('startsAt'), schema: Instant.optional().describe('Now by default.') },
  endsAt: { ...nullable(instant('endsAt')), schema: Instant.optional() },
  durationSeconds: {
    ...nullable(seconds('durationMs')),
    schema: TimeoutSeconds.optional().describe('Of each occurrence or, with no schedule, instead of endsAt.'),
  },
  schedule: {
    ...nullable(json('schedule', ShownSchedule)),
    schema: Schedule.optional().describe('When each occurrence starts.'),
  },
});

export const NewSilence = z.strictObject(SILENCE_FIELDS.schemas);
export type NewSilence = z.output<typeof NewSilence>;

export const Silence = z.object({
  id: z.string(),
  ...SILENCE_FIELDS.shown,
  scheduleInWords: z.string().nullable(),
  createdBy: z.string(),
  state: z.enum(['active', 'scheduled', 'ended']),
  window: z
    .object({ startsAt: Timestamp, endsAt: Timestamp })
    .nullable()
    .describe('The current or next occurrence.'),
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
  // A silence that cannot be read must hide nothing. `doctor` reports it.
  if (schedule !== null && !isReadable(fromJson(schedule))) return undefined;
  const slot =
    schedule === null || durationMs === null
      ? startsAt
      : nextSlot(fromJson(schedule), Math.max(time, startsAt) - durationMs);
  const start = Math.max(slot, startsAt);
  const end = Math.min(slot + (durationMs ?? Infinity), endsAt ?? Infinity);
  return slot < NEVER && start < end && time < end ? { start, end } : undefined;
}

export function isInForce(silence: SilenceRow, time: number): boolean {
  return (occurrenceAfter(silence, time)?.start ?? Infinity) <= time;
}

export function toSilence(row: SilenceRow, now: number): Silence {
  const next = occurrenceAfter(row, now);
  return {
    id: row.id,
    ...SILENCE_FIELDS.fromRow(row),
    scheduleInWords: row.schedule && inWords(fromJson(row.schedule).cron),
    createdBy: row.createdBy,
    state: next ? (next.start <= now ? 'active' : 'scheduled') : 'ended',
    window: next ? { startsAt: toIso(next.start), endsAt: toIso(next.end) } : null,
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

const silenceStore = new Store('stillhere_silences', 'current silence', 'sil');

async function insertSilences(
  tx: AuditedTransaction,
  action: string,
  silences: NewSilence[],
): Promise<Silence[]> {
  const now = await readNow(tx);
  const rows = await silenceStore.insert(
    tx,
    silences.map((silence) => {
      const startsAt = silence.startsAt ? Date.parse(silence.startsAt) : now;
      const endsAt = endOf(silence, startsAt);
      if (endsAt !== null && endsAt <= Math.max(now, startsAt))
        throw new Refusal('invalid', 'endsAt: must be in the future, and after startsAt');
      // Only a recurring silence stores a duration. A one-off silence has its end instead.
      const durationSeconds = silence.schedule && silence.durationSeconds;
      return {
        ...SILENCE_FIELDS.toRow({ ...silence, startsAt: toIso(startsAt), durationSeconds }),
        endsAt,
        createdBy: tx.actor,
      };
    }),
  );
  for (const [{ id }, silence] of zip(rows, silences)) tx.record(action, id, silence);
  return rows.map((row) => toSilence(row, now));
}

export function createSilences(tx: AuditedTransaction, silences: NewSilence[]): Promise<Silence[]> {
  return insertSilences(tx, 'silence.created', silences);
}

/** Ends it now. The row stays, because the agents that it covered are owed a fresh window. */
export async function endSilence(tx: AuditedTransaction, id: string): Promise<Silence> {
  const now = await readNow(tx);
  const row = single(await silenceStore.lock(tx, [id]));
  if ((row.endsAt ?? Infinity) <= now) throw notFound('current silence', id);
  tx.record('silence.ended', id);
  return toSilence(await silenceStore.update(tx, id, { endsAt: now }), now);
}

/** An occurrence that is running is not cut short. */
async function stopRecurring(tx: AuditedTransaction, ids: string[]): Promise<SilenceRow[]> {
  const now = await readNow(tx);
  const rows = await silenceStore.lock(tx, ids);
  for (const row of rows)
    await silenceStore.update(tx, row.id, {
      endsAt: Math.min(closeOfRunning(row, now), row.endsAt ?? Infinity),
    });
  return rows;
}

/** Ends recurring silences after the occurrences that are running. */
export async function retireSilences(tx: AuditedTransaction, ids: string[]): Promise<void> {
  for (const { id, name } of await stopRecurring(tx, ids)) tx.record('silence.ended', id, { name });
}

/** A recurring silence is replaced and never edited, because what it has held is judged by its past occurrences. */
export async function replaceSilences(
  tx: AuditedTransaction,
  silences: { id: string; by: NewSilence }[],
): Promise<void> {
  await stopRecurring(tx, pluck(silences, 'id'));
  await insertSilences(tx, 'silence.updated', pluck(silences, 'by'));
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
  return readPage(select.orderBy('seq', 'desc'), filter, 'seq', (row) => toSilence(row, now));
}
