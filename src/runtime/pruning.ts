import type { AuditLog } from '../audit/log.js';
import { type Database, readNow } from '../db/database.js';
import { pruneDeliveries } from '../delivery/deliveries.js';
import { pruneOutages, prunePaging } from '../paging/retention.js';
import { Refusal } from '../support/errors.js';
import type { Log } from '../support/log.js';
import { HOUR } from '../support/time.js';
import { pruneGaps } from '../time/gaps.js';
import { forgetReplicas } from '../time/watch.js';
import type { ReplicaSettings } from './settings.js';

/** A replica that died is still listed for this long, so that people can see that it did. */
const DEAD_REPLICA_RETENTION_MS = 2 * HOUR;

/** Removes one batch of what has outlived its retention, and says whether more may be left. */
export async function prune(
  db: Database,
  audit: AuditLog,
  settings: ReplicaSettings,
  log: Log,
): Promise<boolean> {
  const now = await readNow(db);
  const cutoff = now - settings.episodeRetentionMs;
  if (
    (await pruneOutages(db, cutoff)) ||
    (await pruneDeliveries(db, cutoff)) ||
    (await prunePaging(db, now, cutoff))
  )
    return true;
  await db.write(async (tx) => {
    await pruneGaps(tx, now);
    await forgetReplicas(tx, now - DEAD_REPLICA_RETENTION_MS);
  });
  try {
    return await audit.prune(db, now - settings.auditRetentionMs);
  } catch (err) {
    // An audit log that was tampered with stays so. Trying again each second would only fill the server's log.
    if (!(err instanceof Refusal)) throw err;
    log.error(err.message);
    return false;
  }
}
