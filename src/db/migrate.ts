import { Refusal } from '../support/errors.js';
import type { Database, Queries, Transaction } from './database.js';
import { createSchema } from './migrations/1-create-schema/index.js';

const MIGRATIONS: ((tx: Transaction) => Promise<void>)[] = [createSchema];

async function formatVersion(db: Queries): Promise<number> {
  const { rows } = await db.engine.tableNames.execute(db.query);
  if (!rows.some(({ name }) => name === 'stillhere_format')) return 0;
  const { version } = await db.query.selectFrom('stillhere_format').selectAll().executeTakeFirstOrThrow();
  if (version > MIGRATIONS.length) {
    throw new Refusal(
      'conflict',
      `This database was written by a newer version of Stillhere (format ${version}; this version reads ` +
        `up to ${MIGRATIONS.length}). Upgrade Stillhere.`,
    );
  }
  return version;
}

/** One transaction, so that a kill leaves nothing half done and of several replicas one does the work. */
export async function migrate(db: Database): Promise<void> {
  if ((await db.retrying(() => formatVersion(db))) === MIGRATIONS.length) return;
  await db.write(async (tx) => {
    await tx.engine.lockSchema.execute(tx.query);
    for (const migration of MIGRATIONS.slice(await formatVersion(tx))) await migration(tx);
    await tx.query.updateTable('stillhere_format').set({ version: MIGRATIONS.length }).execute();
  });
}
