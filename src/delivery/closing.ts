import type { Insertable } from 'kysely';
import { sql } from 'kysely';
import type { Transaction } from '../db/database.js';
import { Database } from '../db/database.js';
import { pluck } from '../support/collections.js';
import { newId } from '../support/ids.js';
import { Keyring } from '../support/keyring.js';
import { DAY } from '../support/time.js';
import { readMoment } from '../time/steady-time.js';
import type { ChannelRow } from './channel-store.js';
import { configOf, typeOf } from './channel-store.js';
import { hasWorkBy, queueDeliveries, withdrawDeliveries } from './deliveries.js';
import type { DeliveryTable } from './tables.js';

const PATIENCE_MS = DAY;

/** The settings that say where messages arrive, as opposed to how they get there. */
const DESTINATION = ['url', 'urls', 'routingKey', 'region', 'to', 'chatId', 'topicId', 'topic', 'tag'];

function destinationOf(keyring: Keyring, channel: ChannelRow): string {
  const config = configOf(keyring, channel);
  const url =
    typeof config.url === 'string'
      ? Object.assign(new URL(config.url), { username: '', password: '' })
      : undefined;
  return JSON.stringify({ ...config, url }, DESTINATION);
}

export function isSameDestination(keyring: Keyring, a: ChannelRow, b: ChannelRow): boolean {
  return a.type === b.type && destinationOf(keyring, a) === destinationOf(keyring, b);
}

/** For a channel that is pointed back at an old address. A pager's closings stand, since they have keys of their own. */
export async function withdrawClosings(
  tx: Transaction,
  keyring: Keyring,
  channel: ChannelRow,
): Promise<void> {
  if (typeOf(channel).holdsIncidents) return;
  const copies = await tx.query
    .selectFrom('stillhere_channels')
    .selectAll()
    .where('project', '=', channel.project)
    .where('closesAt', 'is not', null)
    .execute();
  const ids = pluck(
    copies.filter((copy) => isSameDestination(keyring, copy, channel)),
    'id',
  );
  await withdrawDeliveries(tx, sql`${tx.engine.isAnyOf('channelId', ids)} and event = 'channel.closed'`);
}

export type Closing = Omit<Insertable<DeliveryTable>, 'project' | 'channelId' | 'createdAt'>;

/** Has a hidden copy of the channel, with its settings as they were, make these last deliveries. */
export async function queueClosings(
  tx: Transaction,
  channel: ChannelRow,
  closings: Closing[],
): Promise<void> {
  if (closings.length === 0) return;
  const { project, name, type, config, target, trusted, minOpenMs, leasedUntil, paidUntil } = channel;
  const { now, steady } = await readMoment(tx);
  const id = newId('ch');
  await tx.query
    .insertInto('stillhere_channels')
    .values({
      id,
      project,
      type,
      config,
      target,
      trusted,
      minOpenMs,
      paidUntil,
      name: `${name} (old settings, ${id})`,
      createdAt: now,
      closesAt: steady + PATIENCE_MS,
      // A message that is on its way must arrive before the one that closes it.
      sendAfter: leasedUntil,
    })
    .execute();
  await queueDeliveries(
    tx,
    closings.map((closing) => ({ ...closing, project, channelId: id, createdAt: now })),
  );
}

/** Removes the hidden copies that have finished, or have tried for long enough. */
export async function removeClosed(db: Database, steady: number): Promise<void> {
  const done = await db.query
    .selectFrom('stillhere_channels as channel')
    .select('id')
    .where('closesAt', 'is not', null)
    .where(sql<boolean>`("closesAt" <= ${steady} or not ${hasWorkBy(Number.MAX_SAFE_INTEGER)})`)
    .execute();
  if (done.length > 0)
    await db.write((tx) =>
      tx.query
        .deleteFrom('stillhere_channels')
        .where(tx.engine.isAnyOf('id', pluck(done, 'id')))
        .execute(),
    );
}
