import { z } from 'zod';
import type { Queries } from '../db/database.js';
import { yieldToIo } from '../support/async/clock.js';
import { Refusal } from '../support/errors.js';
import type { Keyring } from '../support/keyring.js';
import { type AuditHead, type ChainPosition, type Fault, faultIn, isSigned, readRows } from './chain.js';

export const Verification = z.discriminatedUnion('ok', [
  z.object({ ok: z.literal(true), rows: z.number(), prunedRows: z.number(), checkpoint: z.string() }),
  z.object({ ok: z.literal(false), firstBadRow: z.number(), reason: z.string() }),
]);
export type Verification = z.output<typeof Verification>;

export interface VerifyOptions {
  /** What an earlier verification returned. The log must still contain that row. */
  checkpoint?: string;
  onProgress?: (checked: number, total: number) => void;
}

type Snapshot = AuditHead & { newest: number | null };

const PAGE_SIZE = 1000;

function parseCheckpoint(text: string): ChainPosition {
  const [, seq, mac] = /^(\d{1,15}):([\w-]{43})$/.exec(text.trim()) ?? [];
  if (seq && mac) return { seq: Number(seq), mac };
  throw new Refusal('invalid', 'checkpoint: must be a line that `stillhere audit checkpoint` printed');
}

/** One statement, so that the head and the newest row are from the same instant. */
function readSnapshot(db: Queries): Promise<Snapshot | undefined> {
  const newest = db.query.selectFrom('stillhere_audit').select((eb) => eb.fn.max('seq').as('seq'));
  return db.query
    .selectFrom('stillhere_audit_head')
    .selectAll()
    .select(newest.as('newest'))
    .executeTakeFirst();
}

function faultAtEnd(
  keyring: Keyring,
  head: Snapshot,
  last: ChainPosition,
  checkpoint?: ChainPosition,
): Fault | undefined {
  const seq = last.seq + 1;
  if (last.seq < head.seq) return { seq, reason: 'it is missing' };
  if (!isSigned(keyring, head) || head.mac !== last.mac) {
    return {
      seq,
      reason: 'the head is not validly signed, so this row and later ones may have been deleted',
    };
  }
  if ((head.newest ?? 0) > head.seq) return { seq, reason: 'it was inserted after the signed head' };
  if (head.keyId !== keyring.currentId) {
    return {
      seq,
      reason:
        'the head is signed with a previous secret; after a rotation, restart the server and verify again',
    };
  }
  if (checkpoint && checkpoint.seq > head.seq) {
    return {
      seq,
      reason: `it is missing: the checkpoint is at row ${checkpoint.seq}, so the log was rolled back`,
    };
  }
  return undefined;
}

function faultAtCheckpoint(position: ChainPosition, checkpoint?: ChainPosition): Fault | undefined {
  if (position.seq !== checkpoint?.seq || position.mac === checkpoint.mac) return undefined;
  return {
    seq: position.seq,
    reason: 'it differs from the checkpoint, so the log was rolled back and rewritten',
  };
}

async function findFault(
  db: Queries,
  keyring: Keyring,
  head: Snapshot,
  checkpoint: ChainPosition | undefined,
  onProgress: VerifyOptions['onProgress'],
): Promise<Fault | undefined> {
  let last: ChainPosition = { seq: head.prunedSeq, mac: head.prunedMac };
  const faultAtStart = faultAtCheckpoint(last, checkpoint);
  if (faultAtStart) return faultAtStart;
  for (let after = Number.MIN_SAFE_INTEGER; ; after = last.seq) {
    const rows = (await readRows(db, after, PAGE_SIZE)).filter((row) => row.seq <= head.seq);
    for (const row of rows) {
      const fault = faultIn(keyring, row, last) ?? faultAtCheckpoint(row, checkpoint);
      if (fault) return fault;
      last = row;
    }
    if (rows.length < PAGE_SIZE) return faultAtEnd(keyring, head, last, checkpoint);
    onProgress?.(last.seq - head.prunedSeq, head.seq - head.prunedSeq);
    await yieldToIo();
  }
}

/** Checks every row. It takes no lock, so it is safe beside a running server. */
export async function verifyAudit(
  db: Queries,
  keyring: Keyring,
  options: VerifyOptions = {},
): Promise<Verification> {
  const checkpoint = options.checkpoint === undefined ? undefined : parseCheckpoint(options.checkpoint);
  const head = await readSnapshot(db);
  if (!head) return { ok: false, firstBadRow: 1, reason: 'the signed head is missing' };
  const fault = await findFault(db, keyring, head, checkpoint, options.onProgress);
  if (fault) {
    const prunedMeanwhile = (await readSnapshot(db))?.prunedSeq !== head.prunedSeq;
    if (prunedMeanwhile) return verifyAudit(db, keyring, options);
    return { ok: false, firstBadRow: fault.seq, reason: fault.reason };
  }
  if (checkpoint && checkpoint.seq < head.prunedSeq) {
    throw new Refusal(
      'invalid',
      `checkpoint: row ${checkpoint.seq} has been pruned, so it proves nothing. Use a newer checkpoint.`,
    );
  }
  const { seq, mac, prunedSeq } = head;
  return { ok: true, rows: seq - prunedSeq, prunedRows: prunedSeq, checkpoint: `${seq}:${mac}` };
}
