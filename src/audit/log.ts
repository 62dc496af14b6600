import type { AuditedTransaction, Author, Database, Queries, Transaction } from '../db/database.js';
import { ROWS_PER_STATEMENT } from '../db/database.js';
import { toJson } from '../db/json.js';
import { chunks } from '../support/collections.js';
import { Refusal } from '../support/errors.js';
import type { Keyring } from '../support/keyring.js';
import {
  type AuditHead,
  type ChainPosition,
  faultIn,
  HEAD_UNVERIFIED,
  isSigned,
  macOf,
  readRows,
  signatureOf,
} from './chain.js';
import type { AuditTable } from './tables.js';

export interface AuditEntry {
  /** Null for what concerns the whole instance. */
  project: string | null;
  actor: string;
  action: string;
  target?: string;
  details?: Record<string, unknown>;
}

export const SYSTEM_ACTOR = 'system';

const BLANK_HEAD: AuditHead = { seq: 0, mac: '', prunedSeq: 0, prunedMac: '', keyId: '', signature: '' };
const PRUNE_BATCH_SIZE = 1000;

/** Writes the chain. `verify.ts` checks it. */
export class AuditLog {
  readonly #keyring: Keyring;

  constructor(keyring: Keyring) {
    this.#keyring = keyring;
  }

  /** Throws if the log was last written with a secret that this process does not have. */
  async checkSecret({ query }: Queries): Promise<void> {
    const head = await query.selectFrom('stillhere_audit_head').select('keyId').executeTakeFirst();
    const newest = await query
      .selectFrom('stillhere_audit')
      .select('keyId')
      .orderBy('seq', 'desc')
      .limit(1)
      .executeTakeFirst();
    if (head?.keyId && !this.#keyring.has(head.keyId)) this.#keyring.require((newest ?? head).keyId);
  }

  /** Starts the log, or moves it to the current secret. */
  async adoptSecret(tx: Transaction): Promise<void> {
    const { currentId } = this.#keyring;
    const head = await this.#lockHead(tx);
    if (head?.keyId === currentId) return;
    await this.checkSecret(tx);
    const entry = { project: null, actor: SYSTEM_ACTOR, details: { keyId: currentId } };
    if (head?.keyId === '') {
      await this.#writeHead(tx, BLANK_HEAD);
      await this.append(tx, [{ ...entry, action: 'audit.started' }]);
    } else {
      await this.append(tx, [{ ...entry, action: 'audit.key_rotated' }]);
    }
  }

  /** Runs commands in one transaction, and appends the rows that they record just before it commits. */
  commit<Project extends string | null, Result>(
    db: Database,
    author: Author<Project>,
    work: (tx: AuditedTransaction<Project>) => Promise<Result>,
  ): Promise<Result> {
    const { project, actor } = author;
    return db.write(async (tx) => {
      const entries: AuditEntry[] = [];
      const record: AuditedTransaction['record'] = (action, target, details) => {
        entries.push({ project, actor, action, target, details });
      };
      const result = await work({ ...tx, ...author, record });
      await this.append(tx, entries);
      return result;
    });
  }

  /** Takes the head's lock, which is the last in the lock order: lock agents and episodes first. */
  async append(tx: Transaction, entries: AuditEntry[]): Promise<void> {
    if (entries.length === 0) return;
    const head = await this.#lockHead(tx);
    if (!head) await tx.query.insertInto('stillhere_audit_head').values(BLANK_HEAD).execute();
    const { newest, at } = await tx.query
      .selectFrom('stillhere_audit')
      .select((eb) => [eb.fn.max<number | null>('seq').as('newest'), tx.engine.now().as('at')])
      .executeTakeFirstOrThrow();

    // Tampering must neither stop a page nor be signed over, so the chain goes on, with the evidence in it.
    const unverified = { project: null, actor: SYSTEM_ACTOR, action: HEAD_UNVERIFIED };
    const evidence: AuditEntry[] =
      head && isSigned(this.#keyring, head) ? [] : [{ ...unverified, details: { ...(head ?? BLANK_HEAD) } }];
    let previous: ChainPosition = { seq: Math.max(head?.seq ?? 0, newest ?? 0), mac: head?.mac ?? '' };
    const sign = ({ project, actor, action, target, details = {} }: AuditEntry): AuditTable => {
      const seq = previous.seq + 1;
      const keyId = this.#keyring.currentId;
      const row = {
        seq,
        at,
        project,
        actor,
        action,
        target: target ?? null,
        details: toJson(details),
        keyId,
      };
      previous = { seq, mac: macOf(this.#keyring, row, previous.mac) };
      return { ...row, mac: previous.mac };
    };
    for (const some of chunks([...evidence, ...entries], ROWS_PER_STATEMENT))
      await tx.query.insertInto('stillhere_audit').values(some.map(sign)).execute();
    await this.#writeHead(tx, { ...(head ?? BLANK_HEAD), ...previous });
  }

  /** Removes one batch of rows older than the cutoff, and says whether more may be left. */
  prune(db: Database, cutoff: number): Promise<boolean> {
    return db.write(async (tx) => {
      const head = await this.#lockHead(tx);
      if (!head || !isSigned(this.#keyring, head)) throw keptAsEvidence('its head is not signed');
      const rows = await readRows(tx, Number.MIN_SAFE_INTEGER, PRUNE_BATCH_SIZE);
      let last: ChainPosition = { seq: head.prunedSeq, mac: head.prunedMac };
      for (const row of rows) {
        if (row.at >= cutoff) break;
        const fault = faultIn(this.#keyring, row, last);
        if (fault) throw keptAsEvidence(`row ${fault.seq} is bad: ${fault.reason}`);
        last = row;
      }
      if (last.seq === head.prunedSeq) return false;
      await tx.query.deleteFrom('stillhere_audit').where('seq', '<=', last.seq).execute();
      await this.#writeHead(tx, { ...head, prunedSeq: last.seq, prunedMac: last.mac });
      const more = last.seq - head.prunedSeq === PRUNE_BATCH_SIZE;
      if (!more) {
        const details = { throughSeq: last.seq };
        await this.append(tx, [{ project: null, actor: SYSTEM_ACTOR, action: 'audit.pruned', details }]);
      }
      return more;
    });
  }

  #lockHead(tx: Transaction): Promise<AuditHead | undefined> {
    return tx.query
      .selectFrom('stillhere_audit_head')
      .selectAll()
      .modifyEnd(tx.engine.lockRows)
      .executeTakeFirst();
  }

  async #writeHead(tx: Transaction, head: AuditHead): Promise<void> {
    const unsigned = { ...head, keyId: this.#keyring.currentId };
    await tx.query
      .updateTable('stillhere_audit_head')
      .set({ ...unsigned, signature: signatureOf(this.#keyring, unsigned) })
      .execute();
  }
}

function keptAsEvidence(reason: string): Refusal {
  return new Refusal('conflict', `The audit log was not pruned, because ${reason}.`);
}
