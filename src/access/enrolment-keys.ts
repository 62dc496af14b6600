import type { Selectable } from 'kysely';
import { z } from 'zod';
import { AgentProfile, NewAgent, OwnThresholds } from '../agents/fields.js';
import { credentialVersion, outdateCredentials } from '../agents/heartbeats/credential-version.js';
import { Labels } from '../agents/labels.js';
import { insertAgent } from '../agents/store.js';
import type { AuditLog } from '../audit/log.js';
import type { Queries, Transaction } from '../db/database.js';
import { fromJson, toJson } from '../db/json.js';
import { beforeSeq, type Page, type PageQuery, readPage } from '../db/page.js';
import { indexBy } from '../support/collections.js';
import { Refusal } from '../support/errors.js';
import { describeIssues, Name, Timestamp } from '../support/fields.js';
import { newId } from '../support/ids.js';
import { toIso, toMs, toSeconds } from '../support/time.js';
import { GivenSecret, hashSecret, newSecret } from './secrets.js';
import type { EnrolmentKeyTable } from './tables.js';

export const NewEnrolmentKey = z.strictObject({
  name: Name,
  labels: Labels.optional(),
  ...OwnThresholds.shape,
  ephemeral: z
    .boolean()
    .optional()
    .describe('Its agents are removed by a goodbye, or after being down for long.'),
  key: GivenSecret.optional().describe('A key that your scripts already use, instead of a new one.'),
});
export type NewEnrolmentKey = z.output<typeof NewEnrolmentKey>;

export const EnrolmentKey = AgentProfile.pick({
  id: true,
  name: true,
  labels: true,
  timeoutSeconds: true,
  graceSeconds: true,
  ephemeral: true,
}).extend({ createdAt: Timestamp, revokedAt: Timestamp.nullable() });
export type EnrolmentKey = z.output<typeof EnrolmentKey>;

export type EnrolmentKeyRow = Selectable<EnrolmentKeyTable>;

function toEnrolmentKey(row: EnrolmentKeyRow): EnrolmentKey {
  return {
    id: row.id,
    name: row.name,
    labels: fromJson(row.labels),
    timeoutSeconds: toSeconds(row.timeoutMs),
    graceSeconds: toSeconds(row.graceMs),
    ephemeral: row.ephemeral === 1,
    createdAt: toIso(row.createdAt),
    revokedAt: toIso(row.revokedAt),
  };
}

export async function createEnrolmentKey(
  tx: Transaction,
  project: string,
  input: NewEnrolmentKey,
): Promise<EnrolmentKey & { key: string }> {
  const { key = newSecret('she') } = input;
  const row = await tx.query
    .insertInto('stillhere_enrolment_keys')
    .values({
      id: newId('ek'),
      hash: hashSecret(key),
      project,
      name: input.name,
      labels: toJson(input.labels ?? {}),
      timeoutMs: toMs(input.timeoutSeconds),
      graceMs: toMs(input.graceSeconds),
      ephemeral: Number(input.ephemeral === true),
      createdAt: tx.engine.now(),
    })
    .onConflict((conflict) => conflict.doNothing())
    .returningAll()
    .executeTakeFirst();
  if (!row) throw new Refusal('conflict', 'key: is already in use');
  return { ...toEnrolmentKey(row), key };
}

export async function revokeEnrolmentKey(tx: Transaction, project: string, id: string): Promise<boolean> {
  const { numUpdatedRows } = await tx.query
    .updateTable('stillhere_enrolment_keys')
    .set({ revokedAt: tx.engine.now() })
    .where('project', '=', project)
    .where('id', '=', id)
    .where('revokedAt', 'is', null)
    .executeTakeFirstOrThrow();
  await outdateCredentials(tx);
  return numUpdatedRows > 0n;
}

/** Lets a key beat for a locked agent that it did not enrol, as Healthchecks' ping key does for any slug. */
export async function adoptAgent(
  tx: Transaction,
  project: string,
  id: string,
  agentKey: number,
): Promise<void> {
  const key = await tx.query
    .selectFrom('stillhere_enrolment_keys')
    .select('key')
    .where('project', '=', project)
    .where('id', '=', id)
    .where('revokedAt', 'is', null)
    .executeTakeFirst();
  if (!key) throw new Refusal('invalid', `enrolmentKeyId: there is no working key ${JSON.stringify(id)}`);
  await tx.query.updateTable('agents').set({ enrolledBy: key.key }).where('key', '=', agentKey).execute();
  await outdateCredentials(tx);
}

export function listEnrolmentKeys(
  db: Queries,
  project: string,
  page: PageQuery,
): Promise<Page<EnrolmentKey>> {
  const select = db.query
    .selectFrom('stillhere_enrolment_keys')
    .selectAll()
    .where('project', '=', project)
    .where('key', '<', beforeSeq(page))
    .orderBy('key', 'desc');
  return readPage(select, page, (row) => row.key, toEnrolmentKey);
}

export type FoundKey = EnrolmentKeyRow & { version: number };

/** The working keys that have these hashes. */
export async function findEnrolmentKeys(db: Queries, hashes: string[]): Promise<Map<string, FoundKey>> {
  const rows = await db.query
    .selectFrom('stillhere_enrolment_keys')
    .selectAll()
    .select(credentialVersion.as('version'))
    .where(db.engine.isAnyOf('hash', hashes))
    .where('revokedAt', 'is', null)
    .execute();
  return indexBy(rows, (row) => row.hash);
}

export interface Enrolment {
  key: EnrolmentKeyRow;
  agent: NewAgent;
}

/** The key's labels win over the agent's own, since they decide who is paged. */
export function enrolmentOf(key: EnrolmentKeyRow, own: Pick<NewAgent, 'id' | 'name' | 'labels'>): Enrolment {
  const { labels, timeoutSeconds, graceSeconds, ephemeral } = toEnrolmentKey(key);
  const parsed = NewAgent.safeParse({
    ...own,
    labels: { ...own.labels, ...labels },
    timeoutSeconds,
    graceSeconds,
    ephemeral,
  });
  if (!parsed.success) throw new Refusal('invalid', describeIssues(parsed.error, 'agent'));
  return { key, agent: parsed.data };
}

/** Registers the agents, and gives the key of each whose id was free. */
export async function enrol(
  tx: Transaction,
  audit: AuditLog,
  enrolments: Enrolment[],
): Promise<Map<Enrolment, number>> {
  const created = new Map<Enrolment, number>();
  // In one order on every replica, so that two batches never wait for each other's ids.
  const ordered = enrolments.toSorted(
    (a, b) => Number(a.agent.id > b.agent.id) - Number(a.agent.id < b.agent.id),
  );
  for (const enrolment of ordered) {
    const agentKey = await insertAgent(tx, enrolment.key.project, enrolment.agent, enrolment.key.key);
    if (agentKey !== undefined) created.set(enrolment, agentKey);
  }
  await audit.append(
    tx,
    // Ephemeral agents come and go without end, and the log must not grow with them.
    [...created.keys()]
      .filter(({ agent }) => !agent.ephemeral)
      .map(({ key, agent: { id, ...details } }) => ({
        project: key.project,
        actor: `enrolment-key:${key.id}`,
        action: 'agent.enrolled',
        target: id,
        details,
      })),
  );
  return created;
}
