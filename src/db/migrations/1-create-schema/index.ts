import { sql } from 'kysely';
import { Refusal } from '../../../support/errors.js';
import { readNow, type Transaction } from '../../database.js';
import { accessTables } from './access.js';
import { auditTables } from './audit.js';
import { automationTables } from './automation.js';
import { detectionTables } from './detection.js';
import { directoryTables } from './directory.js';
import { notificationTables } from './notification.js';
import { outboxTables } from './outbox.js';
import { vocabularyOf } from './vocabulary.js';

const FORMAT_TABLE =
  'create table stillhere_format (version integer not null); insert into stillhere_format values (1)';

/** Each comes after those it refers to. `src/db/tables` says what the columns mean. */
const PARTS = [
  directoryTables,
  auditTables,
  accessTables,
  detectionTables,
  outboxTables,
  notificationTables,
  automationTables,
];

export async function createSchema(tx: Transaction): Promise<void> {
  const { rows } = await tx.engine.tableNames.execute(tx.query);
  const clash = rows.find(({ name }) =>
    /^(agents|agent_(details|tags|tokens|runs|events|offline_alerts))$/.test(name),
  );
  if (clash) {
    throw new Refusal(
      'conflict',
      `The database has a table "${clash.name}" that is not Stillhere's. Use another database or, on ` +
        'PostgreSQL, another schema: create it, and add ?options=-csearch_path%3D<schema> to the URL.',
    );
  }
  const vocabulary = vocabularyOf(tx.engine, await readNow(tx));
  for (const statement of [FORMAT_TABLE, ...PARTS.map((part) => part(vocabulary))].join(';').split(';')) {
    await sql.raw(statement).execute(tx.query);
  }
}
