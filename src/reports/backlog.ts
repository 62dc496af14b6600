import { sql } from 'kysely';
import type { Queries } from '../db/database.js';
import { isListed } from '../delivery/channel-health.js';
import { CHANNEL_TYPES } from '../delivery/channels/index.js';
import { isOvertaken } from '../delivery/deliveries.js';
import { readMoment } from '../time/steady-time.js';

const FOR_PEOPLE = Object.keys(CHANNEL_TYPES).filter((type) => CHANNEL_TYPES[type]?.audience === 'people');

export interface Backlog {
  pending: number;
  /** The oldest that is overdue. Deliveries that a thread holds back on purpose do not count. */
  oldestAt: number | null;
}

/**
 * What is still to be sent, including events that are not routed yet. Broken channels and rules' webhooks do not
 * count towards `oldestAt`, or one of them would make the server look stalled for ever.
 */
export async function readBacklog(db: Queries): Promise<Backlog> {
  const { now, steady } = await readMoment(db);
  const { rows } = await sql<Backlog>`
    select coalesce(sum(pending), 0) as pending, min(oldest) as "oldestAt" from (
      select count(*) as pending, min("createdAt") as oldest from stillhere_outbox
      union all
      select count(*), min(case when channel."brokenAt" is null and ${isListed}
          and (delivery."messageSeq" is null or not ${isOvertaken('delivery.messageSeq')})
          and (channel."lastError" is not null or not (${db.engine.isAnyOf('channel.type', FOR_PEOPLE)})) then delivery."createdAt" end)
      from stillhere_deliveries as delivery join stillhere_channels as channel on channel.id = delivery."channelId"
      where delivery."deliveredAt" is null
      union all
      select 0, ${now - steady} + min(case when "dueAt" > "newsAt" then "dueAt" else "newsAt" end)
      from stillhere_threads join stillhere_channels as channel on channel.id = "channelId"
      where "dueAt" <= ${steady} and channel."brokenAt" is null and ${db.engine.isAnyOf('channel.type', FOR_PEOPLE)}
    ) as waiting`.execute(db.query);
  return rows[0] ?? { pending: 0, oldestAt: null };
}
