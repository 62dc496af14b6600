import { lockAgents } from '../agents/locks.js';
import { lockProject } from '../agents/projects.js';
import type { AuditLog } from '../audit/log.js';
import type { Author } from '../db/database.js';
import { type Database, type Queries, readNow, type Transaction } from '../db/database.js';
import { Refusal } from '../support/errors.js';
import type { Keyring } from '../support/keyring.js';
import { Faults } from './faults.js';
import { type Change, outdatedPlan, type Planning, Sections, type Writer } from './kind.js';
import type { Plan } from './plan.js';
import { SECTIONS } from './sections.js';

const APPLIED = 'config.applied';
const MAX_ATTEMPTS = 3;

interface ApplyServices {
  db: Database;
  keyring: Keyring;
  audit: AuditLog;
}

export interface Application extends Author, Pick<Planning, 'addresses'> {
  /** Called for each plan, so that the parsed file need not stay in memory during the write. */
  readFile: () => Promise<unknown>;
  dryRun: boolean;
  prune: boolean;
}

export interface Applied {
  changes: Change[];
  /** The tokens and signing secrets that were made. */
  secrets: Map<Change, string>;
  warnings: string[];
}

async function planAll(
  { db, keyring }: ApplyServices,
  { project, readFile, prune, trusted, addresses }: Application,
): Promise<{ plans: Plan[]; warnings: string[] }> {
  const faults = new Faults();
  const file = faults.parse([], Sections, await readFile()) ?? {};
  const planning = { db, keyring, project, file, prune, trusted, addresses, faults, now: await readNow(db) };
  const plans: Plan[] = [];
  for (const section of SECTIONS) {
    // A pruned channel takes its subscriptions along, and the diff must say so.
    if (file[section.name] || section.name === 'subscriptions') plans.push(await section.plan(planning));
  }
  faults.throwIfAny();
  // The plans still refer to the file, whose entries they no longer need.
  for (const { name } of SECTIONS) file[name] &&= [];
  return { plans, warnings: faults.warnings };
}

async function newestAuditRow({ query }: Queries): Promise<number> {
  const head = await query.selectFrom('stillhere_audit_head').select('seq').executeTakeFirst();
  return head?.seq ?? 0;
}

/** Throws if another file was applied after this one was planned, since the result would be a mix of the two. */
async function takeTurn(tx: Transaction, project: string, plannedAfter: number): Promise<void> {
  await lockProject(tx, project);
  const overtaken = await tx.query
    .selectFrom('stillhere_audit')
    .select('seq')
    .where('seq', '>', plannedAfter)
    .where('project', '=', project)
    .where('action', '=', APPLIED)
    .executeTakeFirst();
  if (overtaken) throw outdatedPlan();
}

async function attempt(services: ApplyServices, application: Application): Promise<Applied> {
  const { db, audit } = services;
  const { project, actor, trusted, dryRun, prune } = application;
  const plannedAfter = await newestAuditRow(db);
  const { plans, warnings } = await planAll(services, application);
  const changes = plans.flatMap((plan) => plan.changes);
  if (dryRun || changes.length === 0) return { changes, secrets: new Map(), warnings };

  const agentKeys = plans.flatMap((plan) => plan.agentKeys ?? []);
  return audit.commit(db, { project, actor, trusted }, async (tx) => {
    if ((await lockAgents(tx, agentKeys).execute()).length < agentKeys.length) throw outdatedPlan();
    await takeTurn(tx, project, plannedAfter);
    const secrets = new Map<Change, string>();
    const reveal: Writer['reveal'] = (change, secret) => {
      if (secret) secrets.set(change, secret);
    };
    for (const plan of plans) await plan.run({ tx, audit, reveal });
    for (const plan of plans) await plan.runLast?.({ tx, audit, reveal });
    tx.record(APPLIED, project, { changes: changes.length, prune });
    return { changes, secrets, warnings };
  });
}

/**
 * Plans with no transaction open, since on SQLite one holds up every heartbeat, and then writes only
 * the differences, in one. If something that it writes has come or gone meanwhile, it plans again.
 */
export async function applyConfig(services: ApplyServices, application: Application): Promise<Applied> {
  for (let attempts = 1; ; attempts++) {
    try {
      return await attempt(services, application);
    } catch (error) {
      const outdated = error instanceof Refusal && (error.kind === 'conflict' || error.kind === 'not_found');
      if (!outdated || attempts === MAX_ATTEMPTS) throw error;
    }
  }
}
