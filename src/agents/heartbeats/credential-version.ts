import { sql } from 'kysely';
import type { Transaction } from '../../db/database.js';

/**
 * Counts the changes that take something away from a credential. A replica that remembers what a
 * credential opens passes the version it learnt that at, and the heartbeat's own statement checks it.
 */
export const credentialVersion = sql<number>`(select version from stillhere_credential_version)`;

export async function outdateCredentials(tx: Transaction): Promise<void> {
  await sql`update stillhere_credential_version set version = version + 1`.execute(tx.query);
}
