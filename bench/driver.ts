import { Pool } from 'pg';
import { HeartbeatDriver, openDirectory } from '../dist/index.js';
import { median, report, timeMs } from './measure.js';

const AGENTS = 10_000;
const ROUNDS = 5;

/** One round of a `HeartbeatDriver`, against one UPDATE per agent through the same pool. */
export async function benchDriver(postgresUrl: string): Promise<void> {
  const pool = new Pool({ connectionString: postgresUrl });
  const directory = await openDirectory({ pool });
  const ids = Array.from({ length: AGENTS }, (_value, at) => `worker-${at}`);
  await Promise.all(ids.map((id) => directory.registry.register({ id })));
  const driver = new HeartbeatDriver({ presence: directory.presence(), agents: () => ids });
  const oneEach = `update agents set "lastSeen" = 0 where project = 'default' and id = $1`;

  const driven: number[] = [];
  const updated: number[] = [];
  for (let round = 0; round < ROUNDS; round++) {
    updated.push(await timeMs(() => Promise.all(ids.map((id) => pool.query(oneEach, [id])))));
    driven.push(await timeMs(() => driver.beat()));
    const { rowCount } = await pool.query('select from agents where "lastSeen" = 0');
    if (rowCount !== 0) throw new Error(`${rowCount} heartbeats were not stored.`);
  }
  await directory.close();
  await pool.end();
  const ratio = (median(driven) / median(updated)).toFixed(2);
  report(
    '10,000 agents under one driver, PostgreSQL',
    `${median(driven).toFixed(0)} ms, ${ratio} of one UPDATE each`,
  );
}
