import type { SelectQueryBuilder } from 'kysely';
import { z } from 'zod';
import { AgentProfile, type AgentRef, ReadStatus } from '../../agents/fields.js';
import { LabelPairs } from '../../agents/labels.js';
import { searchAgents } from '../../agents/search.js';
import {
  type AgentSelect,
  type ProfileRow,
  selectAgents,
  statusWithin,
  toProfile,
} from '../../agents/select.js';
import type { Queries } from '../../db/database.js';
import { fromJson } from '../../db/json.js';
import { type Page, PageQuery } from '../../db/page.js';
import type { Schema } from '../../db/schema.js';
import { nextSlots } from '../../support/cron.js';
import { notFound } from '../../support/errors.js';
import { line, Name, Timestamp } from '../../support/fields.js';
import { DAY, toIso, toSeconds } from '../../support/time.js';
import type { WatchedTime } from '../../time/watched-time.js';
import { deadlineOf } from '../detectors/nearest.js';
import { Episode, type EpisodeRow, openEpisodesOf, toEpisode } from '../episodes/episodes.js';
import { effectiveThresholds, isNew } from '../liveness.js';
import { Condition, conditionAt, STATE_OF, State, stateAt, statusWindowAt } from '../liveness-sql.js';

export const Agent = AgentProfile.extend({
  state: State.describe('What the server observes.'),
  condition: Condition.describe('The state, with offline split into late (within the grace) and down.'),
  status: ReadStatus.describe('What the agent last said of itself.'),
  lastSeen: Timestamp.nullable().describe('Null until the first heartbeat.'),
  pagesAt: Timestamp.nullable().describe('When an episode opens if no heartbeat comes first.'),
  nextRuns: z.array(Timestamp).describe("A scheduled job's next five slots."),
  runningSince: Timestamp.nullable().describe('The start of its oldest run that has not finished.'),
  episode: Episode.nullable().describe('The open episode.'),
  effective: z.object({ timeoutSeconds: z.number(), graceSeconds: z.number() }),
  createdAt: Timestamp,
});
export type Agent = z.output<typeof Agent>;

export const AgentQuery = PageQuery.extend({
  state: State.optional(),
  condition: Condition.optional(),
  search: line(200).optional().describe('Part of the id or the name, in any letter case.'),
  type: Name.optional(),
  label: LabelPairs.optional().describe('name=value; repeat it to require several.'),
});
export type AgentQuery = z.output<typeof AgentQuery>;

type ObservedRow = ProfileRow & { condition: Condition; readStatus: ReadStatus };

const MAX_FORECAST_MS = 36_500 * DAY;

function observe(
  db: Queries,
  watched: WatchedTime,
  agents: AgentSelect,
): SelectQueryBuilder<Schema, 'agents' | 'agent_details', ObservedRow> {
  return agents.select([
    conditionAt(watched).as('condition'),
    statusWithin(db, statusWindowAt(watched)).as('readStatus'),
  ]);
}

function toAgent(row: ObservedRow, watched: WatchedTime, episode: EpisodeRow | undefined): Agent {
  const { timeoutMs, graceMs } = effectiveThresholds(row, watched.defaults);
  const waitMs = deadlineOf(row, watched)?.waitMs ?? Infinity;
  return {
    ...toProfile(row),
    state: STATE_OF[row.condition],
    condition: row.condition,
    status: row.readStatus,
    lastSeen: isNew(row) ? null : toIso(row.lastSeen),
    pagesAt: waitMs > MAX_FORECAST_MS ? null : toIso(watched.now + waitMs),
    nextRuns:
      row.schedule === null
        ? []
        : nextSlots(fromJson(row.schedule), watched.now, 5).map((slot) => toIso(slot)),
    runningSince: toIso(row.runningSince),
    episode: episode ? toEpisode(episode) : null,
    effective: { timeoutSeconds: toSeconds(timeoutMs), graceSeconds: toSeconds(graceMs) },
    createdAt: toIso(row.createdAt),
  };
}

async function toAgents(db: Queries, watched: WatchedTime, rows: ObservedRow[]): Promise<Agent[]> {
  const episodes = await openEpisodesOf(
    db,
    rows.filter((row) => row.downAt !== null).map(({ key }) => key),
  );
  return rows.map((row) => toAgent(row, watched, episodes.get(row.key)));
}

export async function requireAgent(
  db: Queries,
  watched: WatchedTime,
  { project, id }: AgentRef,
): Promise<Agent> {
  const rows = await observe(db, watched, selectAgents(db, project)).where('agents.id', '=', id).execute();
  const [agent] = await toAgents(db, watched, rows);
  if (!agent) throw notFound('agent', id);
  return agent;
}

/** In order of id. */
export async function listAgents(
  db: Queries,
  watched: WatchedTime,
  project: string,
  filter: AgentQuery,
): Promise<Page<Agent>> {
  const page = await searchAgents(
    db,
    project,
    { ...filter, labels: filter.label, text: filter.search },
    (agents) => {
      let select = observe(db, watched, agents);
      if (filter.state) select = select.where(stateAt(watched), '=', filter.state);
      return filter.condition ? select.where(conditionAt(watched), '=', filter.condition) : select;
    },
  );
  return { ...page, items: await toAgents(db, watched, page.items) };
}
