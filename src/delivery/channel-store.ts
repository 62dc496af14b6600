import type { Selectable } from 'kysely';
import { z } from 'zod';
import type { AuditedTransaction, Transaction } from '../db/database.js';
import { readNow } from '../db/database.js';
import { Store } from '../db/store.js';
import { zip } from '../support/collections.js';
import { notFound, Refusal } from '../support/errors.js';
import { describeIssues, Name, Timestamp } from '../support/fields.js';
import type { Keyring } from '../support/keyring.js';
import { toIso } from '../support/time.js';
import { endAnnouncement, isListed, markFixed } from './channel-health.js';
import type { ChannelType } from './channels/common/channel-type.js';
import { CHANNEL_TYPES } from './channels/index.js';
import type { ChannelTable } from './tables.js';

export type ChannelRow = Selectable<ChannelTable>;

const variants = Object.entries(CHANNEL_TYPES).map(([type, { config }]) =>
  z.strictObject({ name: Name, type: z.literal(type), config }),
);
type Variant = (typeof variants)[number];
// oxlint-disable-next-line typescript/no-unsafe-type-assertion -- the list of types is not empty
export const NewChannel = z.discriminatedUnion('type', variants as [Variant, ...Variant[]]);
export type NewChannel = z.output<typeof NewChannel>;

export const ChannelChanges = z.strictObject({
  name: Name.optional(),
  config: z
    .record(z.string(), z.unknown())
    .optional()
    .describe('Settings that are left out keep their values, and null removes one.'),
});
export type ChannelChanges = z.output<typeof ChannelChanges>;

export const Channel = z.object({
  id: z.string(),
  name: z.string(),
  type: z.string(),
  target: z.string().describe('Where it sends. The settings themselves are never returned.'),
  lastError: z.string().nullable().describe('Why the last send failed; null if it did not.'),
  brokenAt: Timestamp.nullable().describe(
    'Set after an error that a person must fix, or five minutes of any error.',
  ),
  createdAt: Timestamp,
});
export type Channel = z.output<typeof Channel>;

export function toChannel({ id, name, type, target, lastError, brokenAt, createdAt }: ChannelRow): Channel {
  return { id, name, type, target, lastError, brokenAt: toIso(brokenAt), createdAt: toIso(createdAt) };
}

export function typeOf({ type }: { type: string }): ChannelType {
  const found = CHANNEL_TYPES[type];
  if (!found) throw notFound('channel type', type);
  return found;
}

export function configOf(keyring: Keyring, channel: ChannelRow): Record<string, unknown> {
  return z.record(z.string(), z.unknown()).parse(JSON.parse(keyring.decrypt(channel.config)));
}

function sealed(
  keyring: Keyring,
  type: ChannelType,
  config: unknown,
): Pick<ChannelRow, 'config' | 'target' | 'minOpenMs'> {
  return {
    config: keyring.encrypt(JSON.stringify(config)),
    target: type.target(config),
    minOpenMs: type.minOpenMs?.(config) ?? 0,
  };
}

export const channelStore = new Store('stillhere_channels', 'channel', 'ch', isListed);

/** The signing secret is there only when the channel has just been made. */
export type SavedChannel = Channel & { secret?: string };

/** Adds channels with no audit rows, as a rule does for its webhook. */
export async function insertChannels(
  tx: AuditedTransaction,
  keyring: Keyring,
  channels: NewChannel[],
  ruleId?: string,
): Promise<SavedChannel[]> {
  const shared = { trusted: Number(tx.trusted), ruleId, createdAt: await readNow(tx) };
  const rows = await channelStore.insert(
    tx,
    channels.map(({ name, type, config }) => ({
      name,
      type,
      ...sealed(keyring, typeOf({ type }), config),
      ...shared,
    })),
  );
  return zip(rows, channels).map(([row, { config }]) =>
    Object.assign(toChannel(row), typeOf(row).revealed?.(config)),
  );
}

export async function createChannels(
  tx: AuditedTransaction,
  keyring: Keyring,
  channels: NewChannel[],
): Promise<SavedChannel[]> {
  const created = await insertChannels(tx, keyring, channels);
  for (const { id, name, type, target } of created) tx.record('channel.created', id, { name, type, target });
  return created;
}

/** Stores settings that the service itself says have changed, unless a person changed them first. */
export async function followMove(
  tx: Transaction,
  keyring: Keyring,
  channel: ChannelRow,
  moved: object,
): Promise<void> {
  await tx.query
    .updateTable('stillhere_channels')
    .set(sealed(keyring, typeOf(channel), { ...configOf(keyring, channel), ...moved }))
    .where('id', '=', channel.id)
    .where('config', '=', channel.config)
    .execute();
}

const ADDRESS_SETTINGS = ['url', 'host', 'port', 'tls'];

/** Whoever changes the address must give the secrets again, or they could send the stored ones to themselves. */
export function mergeConfig(
  type: ChannelType,
  stored: Record<string, unknown>,
  changes: Record<string, unknown> = {},
): Record<string, unknown> {
  const moves = ADDRESS_SETTINGS.some(
    (name) => name in changes && JSON.stringify(changes[name]) !== JSON.stringify(stored[name]),
  );
  const { properties = {} } = z.toJSONSchema(type.config, { io: 'input' });
  // A signing secret is never sent anywhere.
  const neverSent = Object.keys(type.revealed?.(stored) ?? {});
  const kept = Object.keys(stored).find(
    (name) => Object(properties[name]).writeOnly && !(name in changes) && !neverSent.includes(name),
  );
  if (moves && kept)
    throw new Refusal('invalid', `config.${kept}: must be given again, or null, when the address changes`);
  return Object.fromEntries(Object.entries({ ...stored, ...changes }).filter(([, value]) => value !== null));
}

/** Changes a locked channel with no audit row. New settings count as a fix, and are trusted only if their author is. */
export async function changeChannel(
  tx: AuditedTransaction,
  keyring: Keyring,
  channel: ChannelRow,
  { name, config }: ChannelChanges,
): Promise<Channel> {
  const type = typeOf(channel);
  const merged = z
    .object({ config: type.config })
    .safeParse({ config: mergeConfig(type, configOf(keyring, channel), config) });
  if (!merged.success) throw new Refusal('invalid', describeIssues(merged.error, 'config'));
  if (config) await markFixed(tx, channel, 'has new settings');
  const settings = config && { ...sealed(keyring, type, merged.data.config), trusted: Number(tx.trusted) };
  return toChannel(await channelStore.update(tx, channel.id, { name, ...settings }));
}

export async function updateChannels(
  tx: AuditedTransaction,
  keyring: Keyring,
  channels: (ChannelChanges & { id: string })[],
): Promise<Channel[]> {
  const updated: Channel[] = [];
  for (const [row, changes] of await channelStore.lockFor(tx, channels)) {
    const channel = await changeChannel(tx, keyring, row, changes);
    const { id, name, target } = channel;
    tx.record('channel.updated', id, { name, target, settings: Object.keys(changes.config ?? {}) });
    updated.push(channel);
  }
  return updated;
}

/** It closes nothing, so call `removeChannels` instead. */
export async function deleteChannels(tx: AuditedTransaction, ids: string[]): Promise<void> {
  for (const channel of await channelStore.delete(tx, ids)) {
    await endAnnouncement(tx, channel, 'was removed');
    tx.record('channel.deleted', channel.id, { name: channel.name });
  }
}

export async function deleteChannelsOfRules(tx: Transaction, ruleIds: string[]): Promise<void> {
  const deletion = tx.query.deleteFrom('stillhere_channels').where(tx.engine.isAnyOf('ruleId', ruleIds));
  for (const channel of await deletion.returningAll().execute())
    await endAnnouncement(tx, channel, 'was removed');
}

/** After a rotation, moves every channel's settings to the current secret. */
export async function reencryptChannels(tx: Transaction, keyring: Keyring): Promise<void> {
  const rows = await tx.query.selectFrom('stillhere_channels').select(['id', 'config']).execute();
  for (const { id, config } of rows.filter((row) => !keyring.isCurrent(row.config))) {
    await tx.query
      .updateTable('stillhere_channels')
      .set({ config: keyring.encrypt(keyring.decrypt(config)) })
      .where('id', '=', id)
      .where('config', '=', config)
      .execute();
  }
}
