import type { Transaction } from '../../database.js';
import { readNow } from '../../database.js';
import { vocabularyOf } from '../1-create-schema/vocabulary.js';
import { runStatements } from '../migration.js';
import { CHANNEL_TABLES } from './channels.js';
import { episodeTables } from './episodes.js';
import { incidentTables } from './incidents.js';
import { oweFirstRuns, signalColumns } from './jobs.js';
import { outageTables } from './outages.js';
import { learnSizes, POOL_COLUMNS } from './pools.js';
import { quotaTables } from './quotas.js';
import { retiredTokenTable } from './retired-tokens.js';
import { threadTables } from './threads.js';
import { watchTables } from './watch.js';

/** SQLite cannot change a table's constraints, so these are made anew and filled from their old selves. */
const REBUILT = ['agent_offline_alerts', 'stillhere_threads', 'stillhere_deliveries', 'stillhere_firings'];

const ALTERED = [
  'stillhere_enrolment_keys',
  'agents',
  'agent_details',
  'agent_events',
  ...['watch', 'outbox_consumers', 'pools', 'channels', 'rules', 'incidents', 'messages'].map(
    (name) => `stillhere_${name}`,
  ),
];

const OLD_INDEXES = [
  ...['open', 'ended', 'by_project', 'open_by_project', 'by_agent'].map(
    (name) => `agent_offline_alerts_${name}`,
  ),
  ...['due', 'to_remind'].map((name) => `stillhere_threads_${name}`),
  ...[
    'pending',
    'pending_notices',
    'in_flight',
    'by_message',
    'by_incident',
    'by_project',
    'pending_by_project',
  ].map((name) => `stillhere_deliveries_${name}`),
  ...['by_rule', 'pending', 'counted'].map((name) => `stillhere_firings_${name}`),
];

/**
 * A running 0.1.0 replica checks the format only when it starts. Each of its loops uses one of these two columns, so
 * renaming them makes it unready and stops it from changing anything.
 */
const STOP_OLD_REPLICAS = `
  alter table stillhere_watch rename column "skippedMs" to "stoppedMs";
  alter table stillhere_pools rename column members to registered`;

/** Moves what people were told out of the episodes, into outages and threads. */
export async function createFormat2(tx: Transaction): Promise<void> {
  const vocabulary = vocabularyOf(tx.engine, await readNow(tx));
  const steps = [
    // Taking every lock at the start leaves an old replica no time to get between them and deadlock.
    ...(tx.engine.name === 'postgres' ? [`lock table ${[...ALTERED, ...REBUILT].join(', ')}`] : []),
    STOP_OLD_REPLICAS,
    POOL_COLUMNS,
    'alter table stillhere_outbox_consumers add column turn bigint not null default 0',
    ...OLD_INDEXES.map((index) => `drop index ${index}`),
    ...REBUILT.map((table) => `alter table ${table} rename to ${table}_1`),
    ...[
      watchTables,
      episodeTables,
      outageTables,
      incidentTables,
      threadTables,
      retiredTokenTable,
      quotaTables,
    ].map((part) => part(vocabulary)),
    CHANNEL_TABLES,
    ...signalColumns(tx.engine),
    ...REBUILT.toReversed().map((table) => `drop table ${table}_1`),
  ];
  for (const statements of steps) await runStatements(tx, statements);
  // SQLite's counters follow the rows that are copied in, and PostgreSQL's do not.
  for (const table of tx.engine.name === 'postgres' ? REBUILT : [])
    await runStatements(
      tx,
      `select setval(pg_get_serial_sequence('${table}', 'seq'), max(seq)) from ${table}`,
    );

  await learnSizes(tx);
  await oweFirstRuns(tx, vocabulary.now);
}
