import type { Selectable } from 'kysely';
import { z } from 'zod';
import type { Queries, Transaction } from '../db/database.js';
import { afterText, type Page, type PageQuery, readPage } from '../db/page.js';
import { nameTaken, notFound, Refusal } from '../support/errors.js';
import { describeIssues, Name, Timestamp } from '../support/fields.js';
import { newId } from '../support/ids.js';
import type { Keyring } from '../support/keyring.js';
import { toIso } from '../support/time.js';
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
  brokenAt: Timestamp.nullable().describe('Set after an error that a person must mend.'),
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

function sealed(keyring: Keyring, type: ChannelType, config: unknown): Pick<ChannelRow, 'config' | 'target'> {
  return { config: keyring.encrypt(JSON.stringify(config)), target: type.target(config) };
}

/** Whose channel it is, and whether they are an instance admin. */
export interface ChannelOwner {
  project: string;
  trusted: boolean;
  ruleId?: string;
}

export async function createChannel(
  tx: Transaction,
  keyring: Keyring,
  { project, trusted, ruleId }: ChannelOwner,
  input: NewChannel,
): Promise<Channel & { secret?: string }> {
  const type = typeOf(input);
  const row = await tx.query
    .insertInto('stillhere_channels')
    .values({
      id: newId('ch'),
      project,
      name: input.name,
      type: input.type,
      trusted: Number(trusted),
      ruleId,
      ...sealed(keyring, type, input.config),
      createdAt: tx.engine.now(),
    })
    .onConflict((conflict) => conflict.doNothing())
    .returningAll()
    .executeTakeFirst();
  if (!row) throw nameTaken('channel', input.name);
  return { ...toChannel(row), ...type.revealed?.(input.config) };
}

export async function requireChannel(db: Queries, project: string, id: string): Promise<ChannelRow> {
  const row = await db.query
    .selectFrom('stillhere_channels')
    .selectAll()
    .where('project', '=', project)
    .where('id', '=', id)
    .where('ruleId', 'is', null)
    .executeTakeFirst();
  if (!row) throw notFound('channel', id);
  return row;
}

/** Holds the channel until the transaction ends, so that concurrent changes take turns. */
export async function lockChannel(tx: Transaction, project: string, id: string): Promise<ChannelRow> {
  await tx.query
    .selectFrom('stillhere_channels')
    .select('id')
    .where('id', '=', id)
    .modifyEnd(tx.engine.lockRows)
    .execute();
  return requireChannel(tx, project, id);
}

/** Has what was waiting tried at once. */
export async function markMended(tx: Transaction, id: string): Promise<void> {
  await tx.query
    .updateTable('stillhere_channels')
    .set({ sendAfter: null, lastError: null, brokenAt: null })
    .where('id', '=', id)
    .execute();
  await tx.query
    .updateTable('stillhere_messages')
    .set({ retryAt: null })
    .where('channelId', '=', id)
    .where('deliveredAt', 'is', null)
    .execute();
}

/** For a failed test, whose sender already knows. Nothing changes if the settings have since. */
export async function markBroken(
  tx: Transaction,
  { id, config, brokenAt }: ChannelRow,
  lastError: string,
): Promise<void> {
  await tx.query
    .updateTable('stillhere_channels')
    .set({ lastError, brokenAt: brokenAt ?? tx.engine.now() })
    .where('id', '=', id)
    .where('config', '=', config)
    .execute();
}

export async function failingChannelNames(db: Queries, project: string): Promise<string[]> {
  const rows = await db.query
    .selectFrom('stillhere_channels')
    .select('name')
    .where('project', '=', project)
    .where('ruleId', 'is', null)
    .where('lastError', 'is not', null)
    .orderBy('name')
    .execute();
  return rows.map(({ name }) => name);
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

/** Whoever changes the address must know the secrets, or they could have the stored ones sent to themselves. */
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

/** New settings count as a mending, and are trusted only if whoever gave them is. */
export async function updateChannel(
  tx: Transaction,
  keyring: Keyring,
  channel: ChannelRow,
  { name = channel.name, config }: ChannelChanges,
  trusted: boolean,
): Promise<Channel> {
  const type = typeOf(channel);
  const merged = z
    .object({ config: type.config })
    .safeParse({ config: mergeConfig(type, configOf(keyring, channel), config) });
  if (!merged.success) throw new Refusal('invalid', describeIssues(merged.error, 'config'));
  if (config) await markMended(tx, channel.id);
  const row = await tx.query
    .updateTable('stillhere_channels')
    .set({ name, ...(config && { ...sealed(keyring, type, merged.data.config), trusted: Number(trusted) }) })
    .where('id', '=', channel.id)
    .returningAll()
    .executeTakeFirstOrThrow()
    .catch((error: unknown) => {
      throw tx.engine.isDuplicate(error) ? nameTaken('channel', name) : error;
    });
  return toChannel(row);
}

/** Its subscriptions and deliveries go with it. */
export async function deleteChannel(tx: Transaction, id: string): Promise<void> {
  await tx.query.deleteFrom('stillhere_channels').where('id', '=', id).execute();
}

/** In order of name. */
export function listChannels(db: Queries, project: string, page: PageQuery): Promise<Page<Channel>> {
  const select = db.query
    .selectFrom('stillhere_channels')
    .selectAll()
    .where('project', '=', project)
    .where('ruleId', 'is', null)
    .where('name', '>', afterText(page))
    .orderBy('name');
  return readPage(select, page, (row) => row.name, toChannel);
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

/** A rule's hook pages nobody, so it does not count. */
export async function countBrokenChannels(db: Queries): Promise<number> {
  return (
    await db.query
      .selectFrom('stillhere_channels')
      .select('id')
      .where('ruleId', 'is', null)
      .where('brokenAt', 'is not', null)
      .execute()
  ).length;
}
