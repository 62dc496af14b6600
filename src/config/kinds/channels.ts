import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import type { Queries } from '../../db/database.js';
import {
  type ChannelRow,
  configOf,
  createChannel,
  deleteChannel,
  lockChannel,
  mergeConfig,
  typeOf,
  updateChannel,
} from '../../delivery/channel-store.js';
import { CHANNEL_TYPES } from '../../delivery/channels/index.js';
import { Name } from '../../support/fields.js';
import { carriesCredentials, Secret } from '../diff.js';
import type { Fields } from '../durations.js';
import type { Kind } from '../kind.js';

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

/** As a PATCH would give them. A secret that is merely kept is not among them. */
function changesTo({ config, given = {} }: ChannelItem, stored: Fields): Fields {
  const changed = Object.keys({ ...stored, ...config, ...given }).filter(
    (name) => (name in given && name in stored) || !isDeepStrictEqual(config[name], stored[name]),
  );
  return Object.fromEntries(changed.map((name) => [name, config[name] ?? null]));
}

/** Leaves out those that belong to rules. */
export function readChannels(db: Queries, project: string): Promise<ChannelRow[]> {
  return db.query
    .selectFrom('stillhere_channels')
    .selectAll()
    .where('project', '=', project)
    .where('ruleId', 'is', null)
    .orderBy('name')
    .execute();
}

export const channels: Kind<ChannelItem, string> = {
  noun: 'channel',
  schema: ChannelItem,
  defaults: {},
  nameOf: ({ name }) => name,

  read: async ({ db, keyring, project }) =>
    (await readChannels(db, project)).map((row) => ({
      row: row.id,
      item: { name: row.name, type: row.type, config: configOf(keyring, row) },
    })),

  settle({ item, path }, stored, { faults }) {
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
    const settled = { ...item, config: { ...config }, given };
    if (stored) faults.check(path, () => mergeConfig(type, before, changesTo(settled, before)));
    return settled;
  },

  view({ name, type, config }) {
    const settings = Object.entries(config).map(([setting, value]) => [
      setting,
      isSecret(type, setting, value) ? new Secret(value) : value,
    ]);
    return { name, type, config: Object.fromEntries(settings) };
  },

  prepare: ({ creates, updates, deletes }, { project, keyring }) => ({
    async run({ tx, trusted, done }) {
      for (const { item, change } of creates) {
        const { id, secret } = await createChannel(tx, keyring, { project, trusted }, item);
        done(change, id, item.given?.secret ? undefined : secret);
      }
      for (const { item, change, stored } of updates) {
        const config = changesTo(item, stored.item.config);
        await updateChannel(tx, keyring, await lockChannel(tx, project, stored.row), { config }, trusted);
        done(change, stored.row);
      }
      for (const { change, stored } of deletes) {
        await deleteChannel(tx, stored.row);
        done(change, stored.row);
      }
    },
  }),
};
