import { z } from 'zod';
import { type Queries, readNow } from '../db/database.js';
import { NewChannel } from '../delivery/channel-store.js';
import type { Keyring } from '../support/keyring.js';
import type { Sections } from './kind.js';
import { agents } from './kinds/agents.js';
import { channels } from './kinds/channels.js';
import { pools } from './kinds/pools.js';
import { rules } from './kinds/rules.js';
import { silences } from './kinds/silences.js';
import { subscriptions } from './kinds/subscriptions.js';
import { sectionOf } from './plan.js';

/** In the order of writing. Pools come last, because removing one takes the audit head's lock. */
export const SECTIONS = [
  sectionOf('agents', agents),
  sectionOf('channels', channels),
  sectionOf('subscriptions', subscriptions),
  sectionOf('rules', rules),
  sectionOf('silences', silences),
  sectionOf('pools', pools),
];

/** A file that describes the project as it is, less its secrets. */
export async function exportConfig(db: Queries, keyring: Keyring, project: string): Promise<Sections> {
  const scope = { db, keyring, project, now: await readNow(db), file: {} };
  const file: Sections = {};
  for (const section of SECTIONS) file[section.name] = await section.export(scope);
  return file;
}

/** An editor sees `${NAME}` and not its value, and cannot know which secrets are already stored. */
function allowForSecrets(_name: string, value: unknown): unknown {
  if (typeof value !== 'object' || value === null || Array.isArray(value)) return value;
  const node: z.core.JSONSchema.BaseSchema = { ...value };
  const mayBeStored = (field: string): boolean =>
    field === 'config' || Object(node.properties?.[field]).writeOnly;
  return {
    ...node,
    ...(node.pattern && { pattern: `${node.pattern}|\\$\\{` }),
    ...(node.required && { required: node.required.filter((field) => !mayBeStored(field)) }),
    ...(node.writeOnly && { type: ['string', 'null'] }),
  };
}

export function configJsonSchema(): unknown {
  const lists = SECTIONS.map(({ name, schema }): [string, z.ZodType] => [
    name,
    z.array(name === 'channels' ? NewChannel : schema).optional(),
  ]);
  const file = z
    .strictObject(Object.fromEntries(lists))
    .meta({ title: 'Stillhere configuration', patternProperties: { '^x-': {} } });
  return JSON.parse(
    JSON.stringify(z.toJSONSchema(file, { io: 'input', target: 'draft-7' }), allowForSecrets),
  );
}
