import { setImmediate as yieldToOthers } from 'node:timers/promises';
import type { z } from 'zod';
import { GivenSecret } from '../../access/secrets.js';
import { fromJson } from '../../db/schema.js';
import { NewAgent } from '../../directory/agent.js';
import { toSeconds } from '../../support/time.js';
import { carriesCredentials, Secret } from '../diff.js';
import { withDurations } from '../durations.js';
import type { Kind, Scope, Stored } from '../kind.js';
import { markHeldTokens } from './agent-tokens.js';
import { prepareAgents } from './agent-writes.js';

const ROWS_PER_READ = 1000;

/** The status is the agent's own to report. */
const AgentItem = NewAgent.omit({ status: true }).extend({
  token: GivenSecret.optional().describe(
    'A token for it to use. A new agent gets one made if this is left out.',
  ),
});
type AgentItem = z.output<typeof AgentItem>;

const DEFAULTS = {
  type: null,
  labels: {},
  capabilities: [],
  adapters: [],
  endpoint: null,
  metadata: {},
  timeoutSeconds: null,
  graceSeconds: null,
  schedule: null,
  maxRunSeconds: null,
  firstContactSeconds: null,
  stableSeconds: null,
  parent: null,
  ephemeral: false,
  postOnly: false,
} satisfies Required<Omit<AgentItem, 'id' | 'name' | 'token'>>;

async function readAfter({ db, project }: Scope, id: string): Promise<Stored<AgentItem, number>[]> {
  const rows = await db.query
    .selectFrom('agents')
    .innerJoin('agent_details', 'agentKey', 'key')
    .select(['key', 'id', 'enrolledBy', 'name', 'type', 'labels', 'capabilities', 'adapters', 'endpoint'])
    .select(['metadata', 'timeoutMs', 'graceMs', 'schedule', 'maxRunMs', 'firstContactMs', 'stableMs'])
    .select(['ephemeral', 'postOnly'])
    .select((eb) =>
      eb.selectFrom('agents as up').select('up.id').whereRef('up.key', '=', 'agents.parentKey').as('parent'),
    )
    .where('project', '=', project)
    .where('id', '>', id)
    .orderBy('id')
    .limit(ROWS_PER_READ)
    .execute();
  return rows.map((row) => ({
    row: row.key,
    foreign: row.enrolledBy !== null,
    item: {
      id: row.id,
      name: row.name,
      type: row.type,
      labels: fromJson(row.labels),
      capabilities: fromJson(row.capabilities),
      adapters: fromJson(row.adapters),
      endpoint: row.endpoint,
      metadata: fromJson(row.metadata),
      timeoutSeconds: toSeconds(row.timeoutMs),
      graceSeconds: toSeconds(row.graceMs),
      schedule: row.schedule === null ? null : fromJson(row.schedule),
      maxRunSeconds: toSeconds(row.maxRunMs),
      firstContactSeconds: toSeconds(row.firstContactMs),
      stableSeconds: toSeconds(row.stableMs),
      parent: row.parent,
      ephemeral: row.ephemeral === 1,
      postOnly: row.postOnly === 1,
    },
  }));
}

export const agents: Kind<AgentItem, number> = {
  noun: 'agent',
  schema: withDurations(AgentItem),
  defaults: DEFAULTS,
  concealed: ['metadata', 'endpoint'],
  nameOf: ({ id }) => id,

  async read(scope) {
    const all: Stored<AgentItem, number>[] = [];
    for (;;) {
      const page = await readAfter(scope, all.at(-1)?.item.id ?? '');
      all.push(...page);
      if (page.length < ROWS_PER_READ) break;
      await yieldToOthers();
    }
    await markHeldTokens(scope, all);
    return all;
  },

  settle({ item }, stored) {
    const { endpoint, token } = stored?.item ?? {};
    return { name: item.id, ...DEFAULTS, ...(carriesCredentials(endpoint) && { endpoint }), token, ...item };
  },

  view: ({ id, name, endpoint, token, ...rest }) => ({
    id,
    name: name === id ? undefined : name,
    ...rest,
    endpoint: carriesCredentials(endpoint) ? new Secret(endpoint) : endpoint,
    token: token && new Secret(token),
  }),

  prepare: prepareAgents,
};
