import { readFileSync } from 'node:fs';
import { cpus, totalmem } from 'node:os';
import { parseArgs } from 'node:util';
import { createDatabase, startPostgres } from '../test/helpers/programs/postgres.js';
import { benchDashboard } from './dashboard.js';
import { benchDriver } from './driver.js';
import { benchEndurance, benchHttp, benchMillion, benchUrls } from './http.js';
import type { Backend } from './installation.js';
import { benchFloods, benchIdle, benchLatency, benchStorms } from './paging.js';
import { benchProxy, benchSockets } from './sockets.js';
import { benchWide } from './wide.js';

const BENCHMARKS: Record<string, (backend: Backend) => Promise<void>> = {
  http: benchHttp,
  million: benchMillion,
  sockets: benchSockets,
  proxy: benchProxy,
  latency: benchLatency,
  storms: benchStorms,
  floods: benchFloods,
  idle: benchIdle,
  wide: benchWide,
  endurance: benchEndurance,
  dashboard: async ({ postgres }) => (postgres ? undefined : benchDashboard()),
  driver: async ({ postgres }) => postgres && benchDriver((await createDatabase(postgres.url)).url),
};

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { only: { type: 'string' }, urls: { type: 'string' } },
});
const chosen = (positionals.length > 0 ? positionals : Object.keys(BENCHMARKS)).map((name) => {
  const benchmark = BENCHMARKS[name];
  if (!benchmark)
    throw new Error(`There is no benchmark "${name}". Choose from: ${Object.keys(BENCHMARKS).join(', ')}`);
  return benchmark;
});

console.log(
  `${cpus().length} cores of ${cpus()[0]?.model}, ${Math.round(totalmem() / 2 ** 30)} GiB, Node ${process.version}\n`,
);
if (values.urls) {
  await benchUrls(values.urls);
} else {
  if (values.only !== 'postgres') for (const benchmark of chosen) await benchmark({ name: 'SQLite' });
  if (values.only !== 'sqlite') {
    // With its default settings, unlike the tests' server, which does not sync.
    const postgres = await startPostgres([]);
    const pid = Number.parseInt(readFileSync(`${postgres.folder}/data/postmaster.pid`, 'utf8'), 10);
    try {
      for (const benchmark of chosen)
        await benchmark({ name: 'PostgreSQL', postgres: { url: postgres.url, pid } });
    } finally {
      await postgres.destroy();
    }
  }
}
process.exit();
