import { sql } from 'kysely';
import type { Transaction } from '../../db/database.js';

/**
 * Goes up with every revocation. A replica caches a credential together with this version, and the heartbeat's own
 * statement checks that the version is still current.
 */
export const credentialVersion = sql<number>`(select version from stillhere_credential_version)`;

export async function outdateCredentials(tx: Transaction): Promise<void> {
  await sql`update stillhere_credential_version set version = version + 1`.execute(tx.query);
}
