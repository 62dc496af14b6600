import type { Transaction } from '../db/database.js';
import { raiseNotice } from '../db/outbox.js';
import { formatDuration, SECOND, toSeconds } from '../support/time.js';
import { steadyAt } from './steady-time.js';
import type { WatchTable } from './tables.js';

/** Pages are late by the lag. From this much, the watchdog is not pinged. */
export const STALLED_FROM_MS = 10 * SECOND;
const ANNOUNCED_FROM_MS = 30 * SECOND;
/** The lag is forgotten after this long with no gap. */
const RECOVERY_MS = 15 * SECOND;

/** Whether the time since the last count was watched. It is `unknown` while an advance may yet come in time. */
export type Verdict = 'watched' | 'blind' | 'unknown';

/** The watch's row, after a replica has been running until now. */
export function afterRunning(watch: WatchTable, now: number, verdict: Verdict): WatchTable {
  const steady = steadyAt(watch, now);
  const running = { ...watch, runningUntil: now, stoppedMs: now - steady };
  if (verdict === 'unknown') return running;
  if (verdict === 'watched')
    return {
      ...running,
      countedUntil: steady,
      lagMs: steady - watch.blindUntil < RECOVERY_MS ? watch.lagMs : 0,
    };
  return {
    ...running,
    countedUntil: steady,
    blindUntil: steady,
    lagMs: watch.lagMs + steady - watch.countedUntil,
  };
}

/** Tells every project when the lag has become long, and when it is over. */
export async function announceLag(tx: Transaction, beforeMs: number, afterMs: number): Promise<void> {
  const isOver = afterMs < ANNOUNCED_FROM_MS;
  if (isOver === beforeMs < ANNOUNCED_FROM_MS) return;
  const lagMs = Math.max(beforeMs, afterMs);
  await raiseNotice(tx, isOver ? 'server.watching' : 'server.blind', null, {
    title: isOver ? 'Stillhere is watching again' : 'Stillhere cannot watch its agents',
    text: isOver
      ? `It could not for ${formatDuration(lagMs)}, which does not count as silence for any agent.`
      : `For ${formatDuration(lagMs)} it has been unable to store heartbeats in time, so new outages are paged late or not at all. Check its load, its database and its log.`,
    data: { seconds: toSeconds(lagMs) },
    standing: { topic: 'watch', isOver },
  });
}
