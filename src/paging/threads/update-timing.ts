import { MINUTE, SECOND } from '../../support/time.js';
import type { ThreadRow } from './members.js';

const QUIET_MS = 5 * SECOND;
const MAX_HOLD_MS = 30 * SECOND;
const MAX_SPACING_MS = 5 * MINUTE;

/**
 * When an open thread may send an update: once no news has come for a moment, or the oldest has waited long
 * enough. From the third message on they are minutes apart, so the first minute has at most three.
 */
export function updateDueAt(
  { newsAt, waitingSince, sentAt, messages }: ThreadRow,
  moreExpected: boolean,
): number {
  const overdueAt = (waitingSince ?? newsAt) + MAX_HOLD_MS;
  const quietAt = moreExpected ? overdueAt : Math.min(newsAt + QUIET_MS, overdueAt);
  const spacingMs = messages < 2 ? 0 : Math.min(MAX_SPACING_MS, MINUTE * 2 ** (messages - 2));
  return Math.max(quietAt, (sentAt ?? 0) + spacingMs);
}

/** When a thread in which all has ended may name more of its failures. */
export function namingDueAt({ sentAt, messages }: ThreadRow): number {
  return (sentAt ?? 0) + (messages < 2 ? 0 : MINUTE);
}

/** The longest that failures which have ended are named, message by message. More of those would be a flood. */
export const LONGEST_NAMING_MS = 10 * MINUTE;
