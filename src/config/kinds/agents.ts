import { sql } from 'kysely';
import type { z } from 'zod';
import { GivenSecret } from '../../access/secrets.js';
import { AGENT_FIELDS, CONCEALED_FIELDS, idleSettingsOf, NewAgent } from '../../agents/fields.js';
import { selectAgents, toProfile } from '../../agents/select.js';
import { yieldToIo } from '../../support/async/clock.js';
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

async function readAfter({ db, project }: Scope, id: string): Promise<Stored<AgentItem, number>[]> {
  const rows = await selectAgents(db, project)
    .select(sql<number>`(select count(*) from agent_tokens where "agentKey" = agents.key)`.as('tokens'))
    .where('agents.id', '>', id)
    .orderBy('agents.id')
    .limit(ROWS_PER_READ)
    .execute();
  return rows.map((row) => ({
    row: row.key,
    // Enrolling makes no token, so an agent that has one was added or taken up by a person.
    foreign: row.enrolledBy !== null && row.tokens === 0,
    // An agent that has an enrolment key is never pruned, because that key would still send heartbeats for it.
    spared: row.enrolledBy !== null,
    item: toProfile(row),
  }));
}

export const agents: Kind<AgentItem, number> = {
  noun: 'agent',
  schema: withDurations(AgentItem),
  defaults: AGENT_FIELDS.defaults,
  concealed: CONCEALED_FIELDS,
  nameOf: ({ id }) => id,

  async read(scope) {
    const all: Stored<AgentItem, number>[] = [];
    for (;;) {
      const page = await readAfter(scope, all.at(-1)?.item.id ?? '');
      all.push(...page);
      if (page.length < ROWS_PER_READ) break;
      await yieldToIo();
    }
    await markHeldTokens(scope, all);
    return all;
  },

  complete({ item, path }, stored, { faults }) {
    for (const setting of idleSettingsOf(item))
      faults.warn(path, `${JSON.stringify(item.id)} ignores ${setting}`);
    const { endpoint, token } = stored?.item ?? {};
    return {
      name: item.id,
      ...AGENT_FIELDS.defaults,
      ...(carriesCredentials(endpoint) && { endpoint }),
      token,
      ...item,
    };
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
