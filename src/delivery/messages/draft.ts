import type { Expression, Selectable, SqlBool } from 'kysely';
import { sql } from 'kysely';
import type { Transaction } from '../../db/database.js';
import { fromJson } from '../../db/json.js';
import { toIso } from '../../support/time.js';
import type { Moment } from '../../time/steady-time.js';
import type { ChannelRow } from '../channel-store.js';
import type { DeliveryTable } from '../tables.js';
import { linkTo } from './dashboard-url.js';
import type { Message } from './message.js';

export type DeliveryRow = Selectable<DeliveryTable>;

/** What composing a channel's next message needs. The channel is locked. */
export interface Composing extends Moment {
  tx: Transaction;
  channel: ChannelRow;
  /** Set while only a live page may pass the message that is first in line. */
  isLiveOnly?: boolean;
  publicUrl: string;
}

export type Drafter = (composing: Composing) => Promise<Draft | undefined>;

export interface Draft {
  message: Omit<Message, 'key' | 'project'>;
  /** Selects the deliveries that it carries. */
  members: Expression<SqlBool>;
  /** Set for a message of a thread. */
  threadSeq?: number;
  /** Set for a message of a standing notice. */
  topic?: string;
}

/** For a query on `delivery`: it ends a notice whose opening has not been delivered. */
export const awaitsItsNotice = sql<boolean>`(delivery.topic is not null and exists (
  select 1 from stillhere_deliveries as earlier
  where earlier."channelId" = delivery."channelId" and earlier."deliveredAt" is null and earlier."episodeSeq" is null
    and earlier.topic = delivery.topic and earlier.seq < delivery.seq))`;

/** A message that carries one delivery, with the words of its notice if it has one. */
export function draftOf({ tx, channel, publicUrl }: Composing, delivery: DeliveryRow): Draft {
  const {
    title = '',
    text = '',
    data = {},
    thread = null,
  } = delivery.notice === null ? {} : fromJson(delivery.notice);
  return {
    message: {
      event: delivery.event,
      severity: delivery.severity,
      timestamp: toIso(delivery.createdAt),
      title,
      lines: text.split('\n'),
      url: linkTo(publicUrl, channel.project),
      thread,
      episodes: [],
      data,
    },
    members: tx.engine.isAnyOf('seq', [delivery.seq]),
    topic: delivery.topic ?? undefined,
  };
}
