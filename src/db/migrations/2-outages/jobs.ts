import { sql } from 'kysely';
import { isReadable, nextSlot, type Schedule } from '../../../support/cron.js';
import type { Transaction } from '../../database.js';
import { fromJson, type Json } from '../../json.js';

/** A job that has never run could not page in format 1, so it owes only the slots after the upgrade. */
export async function oweFirstRuns({ query }: Transaction, now: number): Promise<void> {
  const isNew = sql`"lastSeen" = "newAt" and "downAt" is null`;
  const { rows } = await sql<{ schedule: Json<Schedule> }>`
    select distinct schedule from agents where schedule is not null and ${isNew}`.execute(query);
  const slots = rows
    .filter(({ schedule }) => isReadable(fromJson(schedule)))
    .map(({ schedule }) => [schedule, Math.min(nextSlot(fromJson(schedule), now), Number.MAX_SAFE_INTEGER)]);
  for (const [schedule, slot] of slots) {
    await sql`update agents set "slotAt" = ${slot}, "slotFor" = "lastSeen", "checkAt" = 0
      where schedule = ${schedule} and ${isNew}`.execute(query);
  }
}
