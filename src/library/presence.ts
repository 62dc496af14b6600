import type { Tracer } from '@opentelemetry/api';
import { z } from 'zod';
import type { ReadStatus } from '../agents/fields.js';
import { Heartbeats } from '../agents/heartbeats/group-commit.js';
import { AgentLookup } from '../agents/heartbeats/lookup.js';
import { check, checkId } from './arguments.js';
import type { Scope } from './calls.js';
import { checkWindow, statusAt } from './staleness.js';

export interface PresenceOptions {
  /** How long after it was last seen an agent keeps its status. */
  stalenessWindowMs?: number;
  /** The application's global tracer by default. Null turns spans off. */
  tracer?: Tracer | null;
}

export interface Presence {
  /** Changes `lastSeen` and nothing else. For an unknown id it resolves and creates nothing. */
  heartbeat(id: string): Promise<void>;
  /** UNKNOWN if the agent is not registered, or has been unseen for longer than the window. */
  getStatus(id: string): Promise<ReadStatus>;
  /** In milliseconds. */
  stalenessWindow(): number;
}

/** Refuses a misspelt option, which would otherwise mean the default. */
export const PresenceOptions = z.strictObject({
  stalenessWindowMs: z.unknown().optional(),
  tracer: z
    .custom<Tracer>((tracer) => typeof Object(tracer).startActiveSpan === 'function', 'must be a Tracer')
    .nullish(),
});

/** Every presence of one directory shares its group commit. */
export function presenceFactory(scope: Scope): (options?: PresenceOptions) => Presence {
  const { db, project, calls } = scope;
  const agents = new AgentLookup(db);
  const heartbeats = new Heartbeats(db);
  return (given = {}) => {
    const { tracer = scope.tracer, stalenessWindowMs } = check('options', PresenceOptions, given);
    const windowMs = checkWindow(stalenessWindowMs, scope.stalenessWindowMs);
    return {
      heartbeat: (id) =>
        calls.run(tracer, 'heartbeat', async (span) => {
          const agent = await agents.find({ project, id: checkId(id, span) });
          if (agent) await heartbeats.beat(agent.key);
        }),
      getStatus: (id) =>
        calls.run(tracer, 'get_status', async (span) => {
          const row = await db.query
            .selectFrom('agents')
            .select(statusAt(db, windowMs).as('status'))
            .where('project', '=', project)
            .where('id', '=', checkId(id, span))
            .executeTakeFirst();
          const status = row?.status ?? 'UNKNOWN';
          span?.setAttribute('agent.status', status);
          return status;
        }),
      stalenessWindow: () => windowMs,
    };
  };
}
