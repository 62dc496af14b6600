import type { Json } from '../db/json.js';

declare module '../db/schema.js' {
  interface Schema {
    stillhere_audit: AuditTable;
    stillhere_audit_head: AuditHeadTable;
  }
}

export interface AuditTable {
  seq: number;
  at: number;
  project: string | null;
  actor: string;
  action: string;
  target: string | null;
  details: Json<Record<string, unknown>>;
  keyId: string;
  mac: string;
}

/** A single signed row: where the chain ends and, after pruning, where it starts. */
export interface AuditHeadTable {
  seq: number;
  mac: string;
  prunedSeq: number;
  prunedMac: string;
  keyId: string;
  signature: string;
}
