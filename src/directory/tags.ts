import type { Transaction } from '../db/database.js';
import type { Labels } from '../db/schema.js';

export interface Tag {
  name: string;
  value: string;
}

export interface Tagged {
  type?: string | null;
  labels?: Labels;
  capabilities?: string[];
}

export function labelTagName(label: string): string {
  return `label:${label}`;
}

/** What an agent can be found by. A search asks for agents that have all of its own tags. */
export function tagsOf({ type, labels = {}, capabilities = [] }: Tagged): Tag[] {
  return [
    ...(type ? [{ name: 'type', value: type }] : []),
    ...Object.entries(labels).map(([name, value]) => ({ name: labelTagName(name), value })),
    ...[...new Set(capabilities)].map((value) => ({ name: 'capability', value })),
  ];
}

export async function insertTags(tx: Transaction, agentKey: number, agent: Tagged): Promise<void> {
  const rows = tagsOf(agent).map((tag) => ({ agentKey, ...tag }));
  if (rows.length > 0) await tx.query.insertInto('agent_tags').values(rows).execute();
}
