import { type RawBuilder, sql } from 'kysely';
import type { ReadStatus } from '../agents/fields.js';
import { statusWithin } from '../agents/select.js';
import type { Queries } from '../db/database.js';

/** 90 s, in milliseconds: three missed beats at 30 s. */
export const DEFAULT_STALENESS_WINDOW: number = 90_000;

/** A status never expires. */
export const UNBOUNDED_STALENESS_WINDOW: number = Infinity;

export function checkWindow(given: unknown, fallback: number): number {
  if (given === undefined) return fallback;
  const rule = 'stalenessWindowMs: must be 0 or more milliseconds, or UNBOUNDED_STALENESS_WINDOW';
  if (typeof given !== 'number') throw new TypeError(rule);
  if (Number.isNaN(given) || given < 0) throw new RangeError(rule);
  return given;
}

export function statusAt(db: Queries, windowMs: number): RawBuilder<ReadStatus> {
  return statusWithin(db, sql.val(Math.min(Math.floor(windowMs), Number.MAX_SAFE_INTEGER)));
}
