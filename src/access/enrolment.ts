import { NewAgent } from '../agents/fields.js';
import { selectById } from '../agents/select.js';
import { type Addition, insertAgents } from '../agents/store.js';
import type { AuditLog } from '../audit/log.js';
import type { Transaction } from '../db/database.js';
import { groupBy, pluck, sumOf } from '../support/collections.js';
import { Refusal } from '../support/errors.js';
import { describeIssues } from '../support/fields.js';
import { ENROLMENT_KEY_FIELDS } from './enrolment-keys.js';
import { noteRefusal, refusalFor } from './quotas/fullness.js';
import { charge, lockKeys, passedQuota, settle } from './quotas/ledger.js';
import type { EnrolmentKeyRow } from './tables.js';

export interface Enrolment extends Addition {
  enrolledBy: number;
  keyId: string;
  /** What it counts for in the key's quota. */
  bytes: number;
}

/** Counts what the agent chose, and not the labels that the key gives it. */
function bytesOf(key: EnrolmentKeyRow, { id, name = id, labels }: NewAgent): number {
  const own = `${id}${name === id ? '' : name}${JSON.stringify(labels)}`;
  return Buffer.byteLength(own) - Buffer.byteLength(key.labels);
}

/** The key's labels win over the agent's own, since they decide who is paged. */
export function enrolmentOf(key: EnrolmentKeyRow, own: Pick<NewAgent, 'id' | 'name' | 'labels'>): Enrolment {
  const { name: _name, ...given } = ENROLMENT_KEY_FIELDS.fromRow(key);
  const parsed = NewAgent.safeParse({ ...own, ...given, labels: { ...own.labels, ...given.labels } });
  if (!parsed.success) throw new Refusal('invalid', describeIssues(parsed.error, 'agent'));
  const agent = parsed.data;
  return { project: key.project, agent, enrolledBy: key.key, keyId: key.id, bytes: bytesOf(key, agent) };
}

/** Gives the enrolments that a locked key has room for, and passes on those that it has none for. */
async function admit(
  tx: Transaction,
  locked: EnrolmentKeyRow,
  enrolments: Enrolment[],
  refuse: (enrolment: Enrolment, refusal: Refusal) => void,
): Promise<Enrolment[]> {
  if (!passedQuota(locked, enrolments.length, sumOf(enrolments, 'bytes'))) return enrolments;
  const key = await settle(tx, locked);
  // An agent that another request has enrolled meanwhile needs no room, and must not be refused.
  const ids = enrolments.map(({ agent }) => agent.id);
  const taken = new Set(pluck(await selectById(tx, key.project, ids).execute(), 'id'));
  const admitted: Enrolment[] = [];
  let bytes = 0;
  let refusal: Refusal | undefined;
  for (const enrolment of enrolments) {
    if (taken.has(enrolment.agent.id)) continue;
    const quota = passedQuota(key, admitted.length + 1, bytes + enrolment.bytes);
    if (quota) {
      if (!refusal) await noteRefusal(tx, key, quota, enrolment.bytes);
      refusal ??= refusalFor(key, quota);
      refuse(enrolment, refusal);
    } else {
      admitted.push(enrolment);
      taken.add(enrolment.agent.id);
      bytes += enrolment.bytes;
    }
  }
  return admitted;
}

/**
 * Registers the agents, and gives each one's key or its refusal. One whose id is taken, or whose enrolment key has
 * been revoked, gets neither.
 */
export async function enrol(
  tx: Transaction,
  audit: AuditLog,
  enrolments: Enrolment[],
): Promise<Map<Enrolment, number | Refusal>> {
  const byKey = groupBy(enrolments, ({ enrolledBy }) => enrolledBy);
  const refused = new Map<Enrolment, Refusal>();
  const admitted: Enrolment[] = [];
  for (const key of await lockKeys(tx, [...byKey.keys()])) {
    if (key.revokedAt !== null) continue;
    admitted.push(...(await admit(tx, key, byKey.get(key.key) ?? [], refused.set.bind(refused))));
  }
  if (admitted.length === 0) return refused;
  // Every replica inserts in the same order, so that two batches never wait for each other's ids.
  const ordered = admitted.toSorted(
    (a, b) => Number(a.agent.id > b.agent.id) - Number(a.agent.id < b.agent.id),
  );
  const created = await insertAgents(tx, ordered);
  for (const [key, added] of groupBy(created, ([{ enrolledBy }]) => enrolledBy))
    await charge(
      tx,
      key,
      added.map(([{ bytes }, agentKey]) => ({ agentKey, bytes })),
    );
  await audit.append(
    tx,
    // Ephemeral agents come and go without end, and the log must not grow with them.
    ordered
      .filter((enrolment) => created.has(enrolment) && !enrolment.agent.ephemeral)
      .map(({ project, keyId, agent: { id, ...details } }) => ({
        project,
        actor: `enrolment-key:${keyId}`,
        action: 'agent.enrolled',
        target: id,
        details,
      })),
  );
  return new Map<Enrolment, number | Refusal>([...created, ...refused]);
}
