import type { z } from 'zod';
import { deleteAgents, registerAgent, saveAgents } from '../agents/commands.js';
import type { StoredStatus } from '../agents/fields.js';
import { NewAgent, Status } from '../agents/fields.js';
import type { AuditedTransaction } from '../db/database.js';
import { Refusal } from '../support/errors.js';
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

function ignoreUnknownId(error: unknown): void {
  if (!(error instanceof Refusal && error.kind === 'not_found')) throw error;
}

export function createRegistry({ db, project, tracer, calls }: Scope): Registry {
  // The library holds no secret to sign audit rows with, so it drops those that the commands record.
  const write = async (command: (tx: AuditedTransaction) => Promise<unknown>): Promise<void> => {
    await db.write((tx) => command({ ...tx, project, actor: 'library', trusted: false, record() {} }));
  };
  return {
    register: (given) =>
      calls.run(tracer, 'register', async (span) => {
        const agent = check('agent', NewAgent, given);
        span?.setAttributes({ 'agent.id': agent.id, 'agent.status': agent.status });
        await write((tx) => registerAgent(tx, agent));
      }),
    unregister: (given) =>
      calls.run(tracer, 'unregister', async (span) => {
        const id = checkId(given, span);
        await write((tx) => deleteAgents(tx, [id]).catch(ignoreUnknownId));
      }),
    updateStatus: (givenId, givenStatus) =>
      calls.run(tracer, 'update_status', async (span) => {
        const id = checkId(givenId, span);
        const status = check('status', Status, givenStatus);
        span?.setAttribute('agent.status', status);
        await write((tx) => saveAgents(tx, { update: [{ id, status }] }).catch(ignoreUnknownId));
      }),
  };
}
