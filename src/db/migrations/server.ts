import type { Transaction } from '../database.js';
import { readNow } from '../database.js';
import { accessTables } from './1-create-schema/access.js';
import { auditTables } from './1-create-schema/audit.js';
import { automationTables } from './1-create-schema/automation.js';
import { detectionTables } from './1-create-schema/detection.js';
import { directoryTables } from './1-create-schema/directory.js';
import { createSchema } from './1-create-schema/index.js';
import { notificationTables } from './1-create-schema/notification.js';
import { outboxTables } from './1-create-schema/outbox.js';
import { vocabularyOf } from './1-create-schema/vocabulary.js';
import { createFormat2 } from './2-outages/index.js';
import { DIRECTORY_VERSION } from './directory.js';
import type { Migration } from './migration.js';
import { refuseClash, runStatements, tableNames } from './migration.js';

/** Format 1 includes the directory's tables. Where the library has made those, this adds the rest. */
async function createFormat1(tx: Transaction): Promise<void> {
  const vocabulary = vocabularyOf(tx.engine, await readNow(tx));
  const parts = [
    auditTables,
    accessTables,
    detectionTables,
    outboxTables,
    notificationTables,
    automationTables,
  ];
  if (!(await tableNames(tx)).includes(DIRECTORY_VERSION)) {
    // The released migration checks this too, but its advice does not work through PgBouncer.
    await refuseClash(tx, [directoryTables, ...parts].map((part) => part(vocabulary)).join(';'));
    return createSchema(tx);
  }
  await runStatements(
    tx,
    'create table stillhere_format (version integer not null); insert into stillhere_format values (1)',
  );
  for (const part of parts) await runStatements(tx, part(vocabulary));
}

/** The migrations of all the other tables. Each makes the format of its number, and a released one never changes. */
export const SERVER_MIGRATIONS: Migration[] = [createFormat1, createFormat2];
