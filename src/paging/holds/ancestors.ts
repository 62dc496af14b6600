import { sql } from 'kysely';
import type { AgentRow } from '../../agents/select.js';
import type { Queries } from '../../db/database.js';
import type { EpisodeRow } from '../../detection/episodes/episodes.js';
import { episodesBySeq } from '../../detection/episodes/episodes.js';
import { type Condition, conditionAt } from '../../detection/liveness-sql.js';
import { distinct, indexBy, pluck } from '../../support/collections.js';
import type { WatchedTime } from '../../time/watched-time.js';
import type { OutageRow } from '../outages/outage.js';
import { openOutagesOf } from '../outages/store.js';

/** An agent that is some other agent's parent, with all that decides whether it explains that agent's silence. */
export interface Ancestor {
  agent: AgentRow;
  condition: Condition;
  /** Its latest episode, open or not. */
  episode: EpisodeRow | undefined;
  outage: OutageRow | undefined;
}

/** These agents and all their ancestors, by key. */
export async function readAncestors(
  db: Queries,
  watched: WatchedTime,
  keys: number[],
): Promise<Map<number | null, Ancestor>> {
  const ancestors = new Map<number | null, Ancestor>();
  for (let wanted = keys; wanted.length > 0;) {
    const agents = await db.query
      .selectFrom('agents')
      .innerJoin('agent_details', 'agent_details.agentKey', 'agents.key')
      .selectAll(['agents', 'agent_details'])
      .select([
        conditionAt(watched).as('condition'),
        sql<
          number | null
        >`(select "episodeSeq" from stillhere_outages where "agentKey" = agents.key order by seq desc limit 1)`.as(
          'episodeSeq',
        ),
      ])
      .where(db.engine.isAnyOf('agents.key', wanted))
      .execute();
    const episodes = await episodesBySeq(db, pluck(agents, 'episodeSeq'));
    const troubled = pluck(
      agents.filter(({ downAt }) => downAt !== null),
      'key',
    );
    const outages = indexBy(await openOutagesOf(db, 'agentKey', troubled), ({ agentKey }) => agentKey);
    for (const agent of agents) {
      const { key, condition, episodeSeq } = agent;
      ancestors.set(key, { agent, condition, episode: episodes.get(episodeSeq), outage: outages.get(key) });
    }
    wanted = distinct(pluck(agents, 'parentKey')).filter((key) => !ancestors.has(key));
  }
  return ancestors;
}
