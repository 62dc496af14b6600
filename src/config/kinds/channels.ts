import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import { channelStore, configOf, createChannels, mergeConfig, typeOf } from '../../delivery/channel-store.js';
import { CHANNEL_TYPES } from '../../delivery/channels/index.js';
import { editChannels, removeChannels } from '../../paging/threads/closing.js';
import { pluck, zip } from '../../support/collections.js';
import { Name } from '../../support/fields.js';
import { carriesCredentials, Secret } from '../diff.js';
import type { Fields } from '../durations.js';
import type { Kind } from '../kind.js';
import { idsOf } from '../kind.js';
import { checkAddress } from './addresses.js';

/** Its settings are checked against its type's once the stored secrets have been added. */
const ChannelItem = z.strictObject({
  name: Name,
  type: z.enum(Object.keys(CHANNEL_TYPES)),
  config: z.record(z.string(), z.unknown()).default({}),
});
type ChannelItem = z.output<typeof ChannelItem> & { given?: Fields };

const SETTINGS = new Map(
  Object.entries(CHANNEL_TYPES).map(([type, { config }]) => [
    type,
    z.toJSONSchema(config, { io: 'input' }).properties,
  ]),
);

function isSecret(type: string, name: string, value: unknown): boolean {
  return (
    Boolean(Object(SETTINGS.get(type)?.[name]).writeOnly) || (name === 'url' && carriesCredentials(value))
  );
}

/** The changed settings, as a PATCH would give them. A secret that the file leaves out is not among them. */
function changesTo({ config, given = {} }: ChannelItem, stored: Fields): Fields {
  const changed = Object.keys({ ...stored, ...config, ...given }).filter(
    (name) => (name in given && name in stored) || !isDeepStrictEqual(config[name], stored[name]),
  );
  return Object.fromEntries(changed.map((name) => [name, config[name] ?? null]));
}

export const channels: Kind<ChannelItem, string> = {
  noun: 'channel',
  schema: ChannelItem,
  defaults: {},
  nameOf: ({ name }) => name,

  read: async ({ db, keyring, project }) =>
    (await channelStore.all(db, project)).map((row) => ({
      row: row.id,
      item: { name: row.name, type: row.type, config: configOf(keyring, row) },
    })),

  complete({ item, path }, stored, { faults }) {
    if (stored && stored.item.type !== item.type) {
      faults.add(
        [...path, 'type'],
        `cannot change from ${stored.item.type}; give the new channel a new name`,
      );
      return undefined;
    }
    const type = typeOf(item);
    const before = stored?.item.config ?? {};
    const kept = Object.entries(before).filter(([name, value]) => isSecret(item.type, name, value));
    // A signing secret cannot be removed, so a null would make a new one on every run.
    const given = Object.fromEntries(
      Object.entries(item.config).filter(([name, value]) => name !== 'secret' || value !== null),
    );
    const merged = Object.entries({ ...Object.fromEntries(kept), ...given }).filter(
      ([, value]) => value !== null,
    );
    const config = faults.parse([...path, 'config'], type.config, Object.fromEntries(merged));
    if (!config) return undefined;
    const completed = { ...item, config: { ...config }, given };
    if (stored) faults.check(path, () => mergeConfig(type, before, changesTo(completed, before)));
    return completed;
  },

  view({ name, type, config }) {
    const settings = Object.entries(config).map(([setting, value]) => [
      setting,
      isSecret(type, setting, value) ? new Secret(value) : value,
    ]);
    return { name, type, config: Object.fromEntries(settings) };
  },

  async prepare({ creates, updates, deletes }, planning) {
    const { keyring } = planning;
    for (const { item, path } of [...creates, ...updates])
      await checkAddress(planning, [...path, 'config'], typeOf(item), item.config);
    return {
      async run({ tx, reveal }) {
        const created = await createChannels(tx, keyring, pluck(creates, 'item'));
        for (const [{ item, change }, { secret }] of zip(creates, created))
          if (!item.given?.secret) reveal(change, secret);
        await editChannels(
          tx,
          keyring,
          updates.map(({ item, stored }) => ({
            id: stored.row,
            config: changesTo(item, stored.item.config),
          })),
        );
      },
      // A channel would take along the subscriptions that the file has yet to remove.
      runLast: ({ tx }) => removeChannels(tx, keyring, idsOf(deletes)),
    };
  },
};
