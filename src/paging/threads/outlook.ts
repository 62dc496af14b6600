import type { Expression, RawBuilder, SqlBool } from 'kysely';
import { sql } from 'kysely';
import type { Labels } from '../../agents/labels.js';
import { countAgents, scanAgents, selectAgents } from '../../agents/select.js';
import { matchesAny } from '../../agents/tags.js';
import type { Queries } from '../../db/database.js';
import { countIf } from '../../db/expressions.js';
import type { Json } from '../../db/json.js';
import { fromJson } from '../../db/json.js';
import { countByLabel } from '../../detection/fleet/counts.js';
import { stateAt } from '../../detection/liveness-sql.js';
import type { PoolRow } from '../../detection/pools/members.js';
import { labelsOfPool } from '../../detection/pools/members.js';
import { distinct, pluck, sumOf } from '../../support/collections.js';
import { standsIn } from '../holds/by-pool.js';
import type { IncidentRow } from '../incidents/incidents.js';
import { mayAwaitMore } from '../incidents/incidents.js';
import type { FleetView } from '../incidents/silent-together.js';
import { isCountedIn, isPoolUndecided, isUndecided, poolsShortOf } from '../incidents/silent-together.js';
import type { PagingSettings } from '../settings.js';
import { isMoreSevere } from '../subscriptions.js';
import { SAMPLE_NAMES } from '../wording/phrases.js';
import type { ThreadRow } from './members.js';
import { isDown, readLead, selectMembers } from './members.js';

/** What the fleet shows of one channel's part of an incident, including what is not confirmed yet. */
export interface Outlook {
  /** The agents that are offline with it, and how many of those and of their pools may yet page. */
  silent: number;
  awaited: number;
  /** How many of the thread's own outages were silent agents when these were counted. */
  confirmed: number;
  /** How many of the silent are behind the agent that the thread is named after. */
  behind: number;
  /** The name of the one parent that the silent have, if it is offline and the thread is not named after it. */
  parent?: string;
  /** Some of the silent. */
  names: string[];
  /** All the agents in the channel's part. */
  fleet: number;
  /** Pools that the silent have taken below their minimum. */
  pools: PoolRow[];
  /** The other values of the incident's cause whose agents are well. */
  healthy?: { name: string; values: string[] };
}

export const NO_OUTLOOK: Outlook = {
  silent: 0,
  awaited: 0,
  confirmed: 0,
  behind: 0,
  names: [],
  fleet: 0,
  pools: [],
};

/** A group is healthy while at most this share of it is offline. */
const AILING_SHARE = 0.05;

function isDescendantOf({ engine }: Queries, agentKey: number): Expression<SqlBool> {
  return engine.isAmong(
    'agents.key',
    sql`(with recursive family (key) as (
    select key from agents where "parentKey" = ${agentKey}
    union all select child.key from agents as child join family on child."parentKey" = family.key
  ) select key from family)`,
  );
}

/** Whether the channel hears of an outage with these labels at the thread's severity. */
function hears({ channelId, severity }: ThreadRow, settings: PagingSettings, labels: Labels): boolean {
  return settings
    .subscribersOf(labels)
    .some((each) => each.channelId === channelId && each.severity === severity);
}

/** The agents that the channel subscribes to at the thread's severity, and the members of its pools that are short. */
function isInPart(thread: ThreadRow, settings: PagingSettings): RawBuilder<boolean> {
  const own = settings.subscribers.filter(
    ({ channelId, events }) => channelId === thread.channelId && fromJson(events).includes('agent.offline'),
  );
  const selectorsOf = (rows: { selector: Json<Labels> }[]): Labels[] =>
    rows.map(({ selector }) => fromJson(selector));
  const alike = own.filter(({ severity }) => severity === thread.severity);
  const graver = own.filter(({ severity }) => isMoreSevere(severity, thread.severity));
  const pools = settings.pools.filter(
    (pool) => pool.downAt !== null && standsIn(pool) && hears(thread, settings, labelsOfPool(pool)),
  );
  return sql`(${matchesAny(selectorsOf([...alike, ...pools]))} and not ${matchesAny(selectorsOf(graver))})`;
}

async function readHealthy(
  { db, watched }: FleetView,
  { project, cause }: IncidentRow,
): Promise<Outlook['healthy']> {
  const [label] = Object.entries(fromJson(cause));
  if (!label) return undefined;
  const [name, own] = label;
  const { groups } = await countByLabel(db, watched, project, name);
  const well = groups.filter(
    ({ value, online, late, down }) =>
      value !== own && online > 0 && late + down <= AILING_SHARE * (online + late + down),
  );
  return { name, values: distinct(pluck(well, 'value')) };
}

async function readSilentParent(
  { db, watched, settings }: FleetView,
  keys: number[],
  leadKey?: number | null,
): Promise<string | undefined> {
  if (keys.length !== 1 || keys[0] === leadKey) return undefined;
  const parent = await selectAgents(db, settings.project, {}, keys)
    .where(stateAt(watched), '=', 'offline')
    .executeTakeFirst();
  return parent?.name;
}

/** It scans the fleet, so call it outside any transaction. */
export async function readOutlook(
  fleet: FleetView,
  thread: ThreadRow,
  incident: IncidentRow,
): Promise<Outlook> {
  const { db, settings, watched } = fleet;
  const { project } = incident;
  const cause = fromJson(incident.cause);
  const lead = await readLead(selectMembers(db, thread.seq));
  const inPart = isInPart(thread, settings);
  const isSilent = sql<boolean>`${isCountedIn(fleet, incident)} and ${inPart}`;
  const parts = await scanAgents(db, project, cause, (agents) =>
    agents
      .where(isSilent)
      .select([countIf().as('silent'), countIf(isUndecided).as('awaited'), 'agents.parentKey'])
      .groupBy('agents.parentKey'),
  );
  const { confirmed } = await selectMembers(db, thread.seq)
    .where('outage.reason', '=', 'silence')
    .where(isDown)
    .select(countIf().as('confirmed'))
    .executeTakeFirstOrThrow();
  const outlook = {
    ...NO_OUTLOOK,
    confirmed,
    silent: sumOf(parts, 'silent'),
    awaited: mayAwaitMore(incident, watched.steady) ? sumOf(parts, 'awaited') : 0,
  };
  if (lead?.agentKey && lead.state !== 'resolved') {
    const behind = db.query
      .selectFrom('agents')
      .where(isDescendantOf(db, lead.agentKey))
      .where(isCountedIn({ ...fleet, withoutSpares: false }, incident));
    // Whoever subscribes to a parent hears of all that is behind it.
    const own = hears(thread, settings, fromJson(lead.labels)) ? behind : behind.where(inPart);
    outlook.behind = (await own.select(countIf().as('count')).executeTakeFirstOrThrow()).count;
  }
  if (outlook.silent === 0) return outlook;

  const some = await scanAgents(db, project, cause, (agents) =>
    agents
      .where(isSilent)
      .select(sql<string>`(select name from agent_details where "agentKey" = agents.key)`.as('name'))
      .limit(SAMPLE_NAMES),
  );
  const pools = await poolsShortOf(fleet, incident, isSilent);
  const unconfirmed = mayAwaitMore(incident, watched.steady) ? pools.filter(isPoolUndecided) : [];
  return {
    ...outlook,
    awaited: outlook.awaited + unconfirmed.length,
    parent: await readSilentParent(fleet, distinct(pluck(parts, 'parentKey')), lead?.agentKey),
    // More may have gone offline since they were counted.
    names: pluck(some, 'name').slice(0, Math.min(SAMPLE_NAMES, outlook.silent)),
    pools,
    fleet: await countAgents(db, project, {}, inPart),
    healthy: await readHealthy(fleet, incident),
  };
}

/** The outlook is read before the story, so it may count agents as silent that the story counts as back. */
export function lessReturned(outlook: Outlook, confirmedNow: number): Outlook {
  return { ...outlook, silent: Math.max(0, outlook.silent - Math.max(0, outlook.confirmed - confirmedNow)) };
}
