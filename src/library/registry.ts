import type { z } from 'zod';
import { NewAgent, Status } from '../agents/fields.js';
import { deleteAgent, lockAgent, registerAgent, updateAgent } from '../agents/store.js';
import type { StoredStatus } from '../agents/tables.js';
import { check, checkId } from './arguments.js';
import type { Scope } from './calls.js';

export type Registration = z.input<typeof NewAgent>;

export interface Registry {
  /** Adds the agent, or updates the given fields of one that exists. Either way its staleness window starts. */
  register(agent: Registration): Promise<void>;
  /** Does nothing for an unknown id. */
  unregister(id: string): Promise<void>;
  /** Does nothing for an unknown id. It is not a heartbeat. */
  updateStatus(id: string, status: StoredStatus): Promise<void>;
}

export function createRegistry({ db, project, tracer, calls }: Scope): Registry {
  return {
    register: (given) =>
      calls.run(tracer, 'register', async (span) => {
        const agent = check('agent', NewAgent, given);
        span?.setAttributes({ 'agent.id': agent.id, 'agent.status': agent.status });
        await db.write((tx) => registerAgent(tx, project, agent));
      }),
    unregister: (given) =>
      calls.run(tracer, 'unregister', async (span) => {
        const id = checkId(given, span);
        await db.write((tx) => deleteAgent(tx, { project, id }));
      }),
    updateStatus: (givenId, givenStatus) =>
      calls.run(tracer, 'update_status', async (span) => {
        const id = checkId(givenId, span);
        const status = check('status', Status, givenStatus);
        span?.setAttribute('agent.status', status);
        await db.write(async (tx) => {
          const key = await lockAgent(tx, { project, id });
          if (key !== undefined) await updateAgent(tx, key, { status });
        });
      }),
  };
}
