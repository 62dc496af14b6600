import type { Pool } from 'pg';
import { Database } from './database.js';
import type { Engine } from './engine.js';
import type { Track } from './migrate.js';
import { migrate } from './migrate.js';

/** Loads only the driver that the source needs. */
export async function engineFor(source: string | Pool): Promise<Engine> {
  if (typeof source !== 'string' || source.startsWith('postgres')) {
    const { postgresEngine } = await import('./engines/postgres.js');
    return postgresEngine(source);
  }
  const { sqliteEngine } = await import('./engines/sqlite.js');
  return sqliteEngine(source === 'memory:' ? ':memory:' : source.replace(/^sqlite:(\/\/)?/, ''));
}

/** Connects, and brings the given sets of tables up to date. */
export async function openDatabase(engine: Engine, tracks?: Track[]): Promise<Database> {
  const db = new Database(engine);
  try {
    await migrate(db, tracks);
    return db;
  } catch (error) {
    await db.close();
    throw error;
  }
}
