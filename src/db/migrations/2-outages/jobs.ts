import { sql } from 'kysely';
import { isReadable, type Schedule } from '../../../support/schedule/schedule.js';
import { nextSlot } from '../../../support/schedule/slots.js';
import type { Transaction } from '../../database.js';
import type { Engine } from '../../engine.js';
import { fromJson, type Json } from '../../json.js';

/** A job that has never run could not page in format 1, so it owes only the slots after the upgrade. */
export async function oweFirstRuns({ query }: Transaction, now: number): Promise<void> {
  const isNew = sql`"lastSeen" = "newAt" and "downAt" is null`;
  const { rows } = await sql<{ schedule: Json<Schedule> }>`
    select distinct schedule from agents where schedule is not null and ${isNew}`.execute(query);
  const slots = rows
    .filter(({ schedule }) => isReadable(fromJson(schedule)))
    .map(({ schedule }) => [schedule, nextSlot(fromJson(schedule), now)]);
  for (const [schedule, slot] of slots) {
    await sql`update agents set "slotAt" = ${slot}, "slotFor" = "lastSeen", "checkAt" = 0
      where schedule = ${schedule} and ${isNew}`.execute(query);
  }
}

export function signalColumns({ name }: Engine): string[] {
  return [
    'alter table agent_events add column detail text',
    // An exit code of Windows has 32 bits and no sign. SQLite's integers have room for it already.
    ...(name === 'postgres' ? ['alter table agent_events alter column "exitCode" type bigint'] : []),
  ];
}
