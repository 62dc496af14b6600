import { type RawBuilder, type SelectQueryBuilder, sql } from 'kysely';
import { z } from 'zod';
import type { Queries } from '../db/database.js';
import { afterText, type Page, PageQuery, readPage } from '../db/page.js';
import type { Schema } from '../db/schema.js';
import { AgentProfile, type AgentRef, LabelPairs, ReadStatus } from '../directory/agent.js';
import { type AgentRow, selectAgents, statusWithin, toProfile } from '../directory/discovery.js';
import type { Tagged } from '../directory/tags.js';
import { yieldToIo } from '../support/clock.js';
import { Name, Timestamp } from '../support/fields.js';
import { toIso, toSeconds } from '../support/time.js';
import { isNew, untilDeadline } from './deadlines.js';
import { Episode, type EpisodeRow, openEpisodesOf, toEpisode } from './episodes.js';
import { thresholdsOf } from './silence.js';
import { State, stateAt } from './state.js';
import type { Timeline } from './timeline.js';

export const Agent = AgentProfile.extend({
  state: State.describe('What the server observes.'),
  status: ReadStatus.describe('What the agent last said of itself.'),
  lastSeen: Timestamp.nullable().describe('Null until the first heartbeat.'),
  pagesAt: Timestamp.nullable().describe('When an episode opens if no heartbeat comes first.'),
  episode: Episode.nullable().describe('The open episode.'),
  effective: z.object({ timeoutSeconds: z.number(), graceSeconds: z.number() }),
  createdAt: Timestamp,
});
export type Agent = z.output<typeof Agent>;

export const AgentQuery = PageQuery.extend({
  state: State.optional(),
  type: Name.optional(),
  label: LabelPairs.optional().describe('name=value; repeat it to require several.'),
});
export type AgentQuery = z.output<typeof AgentQuery>;

type ObservedRow = AgentRow & { state: State; readStatus: ReadStatus };

function windowAt({ defaults }: Timeline): RawBuilder<number> {
  return sql`coalesce(agents."timeoutMs", ${defaults.timeoutMs}) + coalesce(agents."graceMs", ${defaults.graceMs})`;
}

function selectObserved(
  db: Queries,
  timeline: Timeline,
  project: string,
  wanted?: Tagged,
): SelectQueryBuilder<Schema, 'agents' | 'agent_details', ObservedRow> {
  return selectAgents(db, project, wanted).select([
    stateAt(timeline).as('state'),
    statusWithin(db, windowAt(timeline)).as('readStatus'),
  ]);
}

function toAgent(row: ObservedRow, timeline: Timeline, episode: EpisodeRow | undefined): Agent {
  const { timeoutMs, graceMs } = thresholdsOf(row, timeline.defaults);
  const waitMs = isNew(row) ? null : untilDeadline(row, timeline);
  return {
    ...toProfile(row),
    state: row.state,
    status: row.readStatus,
    lastSeen: isNew(row) ? null : toIso(row.lastSeen),
    pagesAt: waitMs === null ? null : toIso(timeline.now + waitMs),
    episode: episode ? toEpisode(episode) : null,
    effective: { timeoutSeconds: toSeconds(timeoutMs), graceSeconds: toSeconds(graceMs) },
    createdAt: toIso(row.createdAt),
  };
}

async function toAgents(db: Queries, timeline: Timeline, rows: ObservedRow[]): Promise<Agent[]> {
  const episodes = await openEpisodesOf(
    db,
    rows.filter((row) => row.downAt !== null).map(({ key }) => key),
  );
  return rows.map((row) => toAgent(row, timeline, episodes.get(row.key)));
}

export async function findAgent(
  db: Queries,
  timeline: Timeline,
  { project, id }: AgentRef,
): Promise<Agent | undefined> {
  const rows = await selectObserved(db, timeline, project).where('agents.id', '=', id).execute();
  return (await toAgents(db, timeline, rows))[0];
}

/** In order of id. */
export async function listAgents(
  db: Queries,
  timeline: Timeline,
  project: string,
  filter: AgentQuery,
): Promise<Page<Agent>> {
  let select = selectObserved(db, timeline, project, { type: filter.type, labels: filter.label })
    .where('agents.id', '>', afterText(filter))
    .orderBy('agents.id');
  if (filter.state) select = select.where(stateAt(timeline), '=', filter.state);
  const page = await readPage(
    select,
    filter,
    (row) => row.id,
    (row) => row,
  );
  return { ...page, items: await toAgents(db, timeline, page.items) };
}

const COUNT_SLICE = 20_000;

/** Counts in slices, so that a large fleet does not hold up heartbeats. */
export async function countStates(
  db: Queries,
  timeline: Timeline,
): Promise<Map<string, Record<State, number>>> {
  const counts = new Map<string, Record<State, number>>();
  for (let afterKey = 0, counted = COUNT_SLICE; counted === COUNT_SLICE; await yieldToIo()) {
    const slice = db.query
      .selectFrom('agents')
      .select(['key', 'project', stateAt(timeline).as('state')])
      .where('key', '>', afterKey)
      .orderBy('key')
      .limit(COUNT_SLICE);
    const groups = await db.query
      .selectFrom(slice.as('slice'))
      .select((eb) => [
        'project',
        'state',
        eb.fn.countAll<number>().as('count'),
        eb.fn.max('key').as('lastKey'),
      ])
      .groupBy(['project', 'state'])
      .execute();
    counted = 0;
    for (const { project, state, count, lastKey } of groups) {
      const ofProject = counts.get(project) ?? { new: 0, online: 0, offline: 0 };
      ofProject[state] += count;
      counts.set(project, ofProject);
      counted += count;
      afterKey = Math.max(afterKey, lastKey);
    }
  }
  return counts;
}
