import { z } from 'zod';
import { AgentChanges, type AgentProfile, ReadStatus } from '../agents/fields.js';
import { searchAgents } from '../agents/search.js';
import { type ProfileRow, selectAgents, toProfile } from '../agents/select.js';
import { PageQuery } from '../db/page.js';
import { Name } from '../support/fields.js';
import { check, checkId } from './arguments.js';
import type { Scope } from './calls.js';
import { checkWindow, statusAt } from './staleness.js';

export interface AgentDescriptor extends AgentProfile {
  /** UNKNOWN once the agent is stale. */
  status: ReadStatus;
  lastSeen: Date;
}

export interface AgentPage {
  items: AgentDescriptor[];
  /** Pass it as `cursor` for the next page; null on the last. */
  nextCursor: string | null;
}

const AgentSearch = z.strictObject({
  type: Name.optional(),
  /** The agent must have all of these. */
  capabilities: AgentChanges.shape.capabilities,
  labels: AgentChanges.shape.labels,
  status: ReadStatus.optional(),
  /** Leaves out stale agents. */
  liveOnly: z.boolean().optional(),
  stalenessWindowMs: z.custom<number>().optional(),
  limit: PageQuery.shape.limit,
  cursor: PageQuery.shape.cursor
    .nullable()
    .transform((cursor) => cursor ?? undefined)
    .optional(),
});
export type AgentSearch = z.input<typeof AgentSearch>;

export interface Discovery {
  findById(id: string): Promise<AgentDescriptor | undefined>;
  /** The agents that meet every condition given, in order of id. */
  find(search?: AgentSearch): Promise<AgentPage>;
  findByType(type: string, search?: AgentSearch): Promise<AgentPage>;
  findByCapability(capability: string, search?: AgentSearch): Promise<AgentPage>;
  /** Undefined if the agent is unknown or has none. */
  resolveEndpoint(id: string): Promise<string | undefined>;
}

function toDescriptor(row: ProfileRow & { readStatus: ReadStatus }): AgentDescriptor {
  return { ...toProfile(row), status: row.readStatus, lastSeen: new Date(row.lastSeen) };
}

export function createDiscovery({ db, project, tracer, calls, stalenessWindowMs }: Scope): Discovery {
  const readOne = (name: string, given: string): Promise<AgentDescriptor | undefined> =>
    calls.run(tracer, name, async (span) => {
      const row = await selectAgents(db, project)
        .select(statusAt(db, stalenessWindowMs).as('readStatus'))
        .where('agents.id', '=', checkId(given, span))
        .executeTakeFirst();
      return row && toDescriptor(row);
    });

  const find = (given: AgentSearch = {}): Promise<AgentPage> =>
    calls.run(tracer, 'find', async () => {
      const search = check('search', AgentSearch, given);
      const status = statusAt(db, checkWindow(search.stalenessWindowMs, stalenessWindowMs));
      const page = await searchAgents(db, project, search, (agents) => {
        let select = agents.select(status.as('readStatus'));
        if (search.status) select = select.where(status, '=', search.status);
        return search.liveOnly ? select.where(status, '!=', 'UNKNOWN') : select;
      });
      return { ...page, items: page.items.map(toDescriptor) };
    });

  return {
    find,
    findById: (id) => readOne('find_by_id', id),
    findByType: async (type, search) => find({ ...search, type: check('type', Name, type) }),
    findByCapability: async (capability, search) =>
      find({
        ...search,
        capabilities: [check('capability', Name, capability), ...(search?.capabilities ?? [])],
      }),
    resolveEndpoint: async (id) => (await readOne('resolve_endpoint', id))?.endpoint ?? undefined,
  };
}
