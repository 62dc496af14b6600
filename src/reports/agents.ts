import type { SelectQueryBuilder } from 'kysely';
import { z } from 'zod';
import { AgentProfile, type AgentRef, idleSettingsOf, ReadStatus } from '../agents/fields.js';
import { LabelPairs } from '../agents/labels.js';
import { searchAgents } from '../agents/search.js';
import {
  type AgentSelect,
  type ProfileRow,
  selectAgents,
  statusWithin,
  toProfile,
} from '../agents/select.js';
import type { Queries } from '../db/database.js';
import { fromJson } from '../db/json.js';
import { type Page, PageQuery } from '../db/page.js';
import type { Schema } from '../db/schema.js';
import { deadlineOf } from '../detection/detectors/nearest.js';
import { effectiveThresholds, isNew } from '../detection/liveness.js';
import {
  Condition,
  conditionAt,
  STATE_OF,
  State,
  stateAt,
  statusWindowAt,
} from '../detection/liveness-sql.js';
import { heldBySilence } from '../paging/holds/by-silence.js';
import type { Forecast } from '../paging/holds/forecast.js';
import { forecast } from '../paging/holds/forecast.js';
import type { Hold } from '../paging/holds/hold.js';
import { HOLD_REASONS, reasonOfHold } from '../paging/holds/hold.js';
import { readHolds } from '../paging/holds/holds.js';
import { foreseenTroubleOf, troubleOf } from '../paging/holds/troubles.js';
import type { ShownEpisodeRow } from '../paging/outages/episodes.js';
import { Episode, shownEpisodesBySeq, toEpisode } from '../paging/outages/episodes.js';
import { openOutagesOf } from '../paging/outages/store.js';
import { distinct, indexBy, pluck, single } from '../support/collections.js';
import { notFound } from '../support/errors.js';
import { line, Name, Timestamp } from '../support/fields.js';
import { isReadable } from '../support/schedule/schedule.js';
import { nextSlots } from '../support/schedule/slots.js';
import { inWords } from '../support/schedule/words.js';
import { DAY, toIso, toSeconds } from '../support/time.js';
import type { WatchedTime } from '../time/watched-time.js';

export const Agent = AgentProfile.extend({
  state: State.describe('What the server observes.'),
  condition: Condition.describe('The state, with offline split into late (within the grace) and down.'),
  status: ReadStatus.describe('What the agent last said of itself.'),
  lastSeen: Timestamp.nullable().describe('Null until the first heartbeat.'),
  pagesAt: Timestamp.nullable().describe(
    'When it pages if no heartbeat comes first. Null if it will not, or already has.',
  ),
  heldBy: z.enum(HOLD_REASONS).nullable().describe('What holds its page back, or would.'),
  scheduleInWords: z.string().nullable(),
  nextRuns: z.array(Timestamp).describe("A scheduled job's next five slots."),
  runningSince: Timestamp.nullable().describe('The start of its oldest run that has not finished.'),
  episode: Episode.nullable().describe('The open episode.'),
  ignored: z
    .array(z.object({ what: z.string(), at: Timestamp.nullable() }))
    .describe(
      'Its settings that have no effect, and what a recent ping had that was not understood, with its time.',
    ),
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

/** An agent, and what would become of it if it sent nothing more. */
export interface Prospect {
  agent: Agent;
  hold: Hold | undefined;
}

/** A script that has been put right says nothing of it, so this lapses once the agent has gone on for a while without. */
function ignoredInPings({ ignored, ignoredAt, lastSeen }: ObservedRow): Agent['ignored'] {
  if (ignored === null || ignoredAt === null || lastSeen - ignoredAt > DAY) return [];
  return fromJson(ignored).map((what) => ({ what, at: toIso(ignoredAt) }));
}

function toAgent(
  row: ObservedRow,
  watched: WatchedTime,
  episode: ShownEpisodeRow | undefined,
  { waitMs, hold }: Forecast,
): Agent {
  const { timeoutMs, graceMs } = effectiveThresholds(row, watched.defaults);
  const schedule = row.schedule && fromJson(row.schedule);
  const profile = toProfile(row);
  const slots = schedule && isReadable(schedule) ? nextSlots(schedule, watched.now, 5) : [];
  const idle = [
    ...idleSettingsOf(profile),
    ...(schedule && slots.length === 0 ? ['its schedule, which has no time to come'] : []),
  ];
  return {
    ...profile,
    state: STATE_OF[row.condition],
    condition: row.condition,
    status: row.readStatus,
    lastSeen: isNew(row) ? null : toIso(row.lastSeen),
    pagesAt: waitMs > MAX_FORECAST_MS ? null : toIso(watched.now + waitMs),
    heldBy: reasonOfHold(hold?.kind),
    scheduleInWords: schedule && inWords(schedule.cron),
    nextRuns: slots.map((slot) => toIso(slot)),
    runningSince: toIso(row.runningSince),
    episode: episode ? toEpisode(episode) : null,
    ignored: [...idle.map((what) => ({ what, at: null })), ...ignoredInPings(row)],
    effective: { timeoutSeconds: toSeconds(timeoutMs), graceSeconds: toSeconds(graceMs) },
    createdAt: toIso(row.createdAt),
  };
}

async function toProspects(db: Queries, watched: WatchedTime, rows: ObservedRow[]): Promise<Prospect[]> {
  const down = pluck(
    rows.filter((row) => row.downAt !== null),
    'key',
  );
  const outages = indexBy(await openOutagesOf(db, 'agentKey', down), ({ agentKey }) => agentKey);
  const episodes = await shownEpisodesBySeq(db, pluck([...outages.values()], 'episodeSeq'));
  const cases = rows.map((row) => {
    const outage = outages.get(row.key);
    const episode = episodes.get(outage?.episodeSeq ?? null);
    const deadline = deadlineOf(row, watched);
    const trouble = episode
      ? troubleOf(episode, row, outage, watched.now)
      : deadline && foreseenTroubleOf(row, deadline, watched);
    return {
      row,
      episode,
      trouble,
      waitMs: deadline?.waitMs ?? 0,
      hasPaged: outage !== undefined && outage.state !== 'held',
    };
  });
  const holds = await readHolds(db, watched, distinct(pluck(cases, 'trouble')));
  return cases.map(({ row, episode, trouble, waitMs, hasPaged }) => {
    const expected =
      trouble && !hasPaged
        ? forecast(trouble, waitMs, holds, watched)
        : { waitMs: Infinity, hold: undefined };
    // All that can still hold an outage that has paged is a silence, which stops its reminders.
    const silence =
      trouble && hasPaged
        ? heldBySilence(trouble, holds.settingsOf(row.project).silences, watched)
        : undefined;
    return { agent: toAgent(row, watched, episode, expected), hold: expected.hold ?? silence };
  });
}

export async function requireProspect(
  db: Queries,
  watched: WatchedTime,
  { project, id }: AgentRef,
): Promise<Prospect> {
  const rows = await observe(db, watched, selectAgents(db, project)).where('agents.id', '=', id).execute();
  if (rows.length === 0) throw notFound('agent', id);
  return single(await toProspects(db, watched, rows));
}

export async function requireAgent(db: Queries, watched: WatchedTime, ref: AgentRef): Promise<Agent> {
  return (await requireProspect(db, watched, ref)).agent;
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
  return { ...page, items: pluck(await toProspects(db, watched, page.items), 'agent') };
}
