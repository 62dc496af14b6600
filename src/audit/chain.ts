import type { Queries } from '../db/database.js';
import { fromJson } from '../db/json.js';
import type { Keyring } from '../support/keyring.js';
import type { AuditHeadTable, AuditTable } from './tables.js';

export type AuditHead = AuditHeadTable;

/** A row's place in the chain. */
export interface ChainPosition {
  seq: number;
  mac: string;
}

export function macOf(keyring: Keyring, row: Omit<AuditTable, 'mac'>, previousMac: string): string {
  const { seq, at, project, actor, action, target, details, keyId } = row;
  return keyring.sign(keyId, ['row', previousMac, seq, at, project, actor, action, target, details, keyId]);
}

export function signatureOf(keyring: Keyring, head: Omit<AuditHead, 'signature'>): string {
  return keyring.sign(head.keyId, ['head', head.seq, head.mac, head.prunedSeq, head.prunedMac]);
}

export function isSigned(keyring: Keyring, head: AuditHead): boolean {
  return keyring.has(head.keyId) && head.signature === signatureOf(keyring, head);
}

/**
 * The action of a row that records a head which its writer could not verify. That head was tampered with, or was
 * signed by a replica with a newer secret. A verifier that has every secret can tell which.
 */
export const HEAD_UNVERIFIED = 'audit.head_unverified';

export interface Fault {
  seq: number;
  reason: string;
}

/** Why this row cannot be the next one in the chain, if it cannot. */
export function faultIn(keyring: Keyring, row: AuditTable, previous: ChainPosition): Fault | undefined {
  const { seq } = row;
  if (seq <= previous.seq) return { seq, reason: 'it was inserted before the start of the log' };
  if (seq > previous.seq + 1) return { seq: previous.seq + 1, reason: 'it is missing' };
  if (!keyring.has(row.keyId)) {
    return { seq, reason: `it names key ${JSON.stringify(row.keyId)}, which no configured secret gives` };
  }
  if (row.mac !== macOf(keyring, row, previous.mac))
    return { seq, reason: 'it was changed, moved or inserted' };
  if (row.action === HEAD_UNVERIFIED && !isSigned(keyring, fromJson<AuditHead>(String(row.details)))) {
    return {
      seq,
      reason: 'it records a head that was not validly signed, so earlier rows may have been deleted',
    };
  }
  return undefined;
}

export function readRows(db: Queries, afterSeq: number, limit: number): Promise<AuditTable[]> {
  return db.query
    .selectFrom('stillhere_audit')
    .selectAll()
    .where('seq', '>', afterSeq)
    .orderBy('seq')
    .limit(limit)
    .execute();
}
