import { execFile } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { promisify } from 'node:util';
import { openDirectory } from '../dist/index.js';
import { formatCount } from '../src/support/format.js';
import { type Backend, ENROLMENT_KEY, Installation, idOf, numbersTo, tokenOf } from './installation.js';
import { median, timeMs } from './measure.js';
import { delaysOfPages, killTogether, until } from './paging.js';
import { CLI } from './processes.js';

type Work = () => Promise<unknown>;

const SIZES = [1000, 100_000, 1_000_000];

const MAX_APPLIED = 100_000;

const READS = [
  'agents',
  'agents?limit=1000',
  'agents?state=online',
  'agents?label=zone=z3',
  'agents?label=zone=none',
  'agents?search=nobody',
  'agents/agent-0000007',
  'agents/agent-0000007/explanation',
  'agents/agent-0000007/timeline',
  'summary',
  'fleet?groupBy=zone',
  'labels',
  'silences/preview?label=zone=z3',
  'episodes?state=open',
  'episodes?state=ended',
  'incidents',
  'notifications',
  'deliveries',
  'deliveries?status=pending',
  'audit?action=agent.created',
  'audit?target=nobody',
  '/api/v1/system',
  '/metrics',
];

/** Times the work, and the slowest heartbeat of an agent that beats without pause meanwhile. */
async function timed(installation: Installation, size: number, work: Work): Promise<string> {
  let working = true;
  let slowestMs = 0;
  const beating = (async () => {
    // oxlint-disable-next-line no-unmodified-loop-condition -- the work's end sets it
    while (working)
      slowestMs = Math.max(slowestMs, await timeMs(() => installation.api('GET', `//ping/${tokenOf(size)}`)));
  })();
  const times = [await timeMs(work)];
  // A shared answer is costly only the first time, so that is the time shown for slow work.
  if (median(times) < 20) times.push(await timeMs(work), await timeMs(work));
  working = false;
  await beating;
  return `${median(times).toFixed(0)} (${slowestMs.toFixed(0)})`;
}

async function timeAll(installation: Installation, size: number): Promise<Map<string, string>> {
  const results = new Map<string, string>();
  const time = async (name: string, work: Work): Promise<unknown> =>
    results.set(name, await timed(installation, size, work));
  const cli =
    (...args: string[]): Work =>
    () =>
      promisify(execFile)(process.execPath, [CLI, ...args], { env: installation.env, maxBuffer: 2 ** 30 });

  // A tenth of the fleet is down, which gives the other tables their rows.
  const delays = await delaysOfPages(installation);
  await killTogether(installation, size / 10, 1);
  await until(() => delays.length >= size / 10, 300_000);
  for (const path of READS) await time(`GET ${path}`, () => installation.api('GET', `/${path}`));

  let batch = 0;
  const enrolMany = (): Promise<unknown> =>
    Promise.all(
      numbersTo(200).map((at) =>
        installation.api('GET', `//ping/${ENROLMENT_KEY}/new-${batch++}-${at}?create=1`),
      ),
    );
  await time('enrol 200 at once', enrolMany);
  await time('stillhere agents list --limit 1000', cli('agents', 'list', '--limit', '1000'));
  await time('stillhere audit verify', cli('audit', 'verify'));
  if (!installation.backend.postgres)
    await time('stillhere backup', () => cli('backup', `${installation.folder}/backup-${batch++}`)());

  await timeApply(installation, Math.min(size, MAX_APPLIED), time, cli);

  const directory = await openDirectory({ url: installation.databaseUrl });
  const presence = directory.presence();
  const ids = numbersTo(500).map((number) => idOf(size - number));
  await time('library: 500 heartbeats', () => Promise.all(ids.map((id) => presence.heartbeat(id))));
  await time('library: getStatus', () => presence.getStatus(idOf(7)));
  await time('library: register', () => directory.registry.register({ id: `library-${batch++}` }));
  await time('library: find by label', () => directory.discovery.find({ labels: { zone: 'z3' } }));
  await time('library: find by status', () => directory.discovery.find({ status: 'ERROR' }));
  await directory.close();

  await installation.server.stop();
  results.set('start-up', (await timeMs(() => installation.start())).toFixed(0));
  results.set('pruning', await timePruning(installation, size));
  return results;
}

/** Adds agents to a project of their own from a file, then applies it unchanged and exports it. */
async function timeApply(
  installation: Installation,
  count: number,
  time: (name: string, work: Work) => Promise<unknown>,
  cli: (...args: string[]) => Work,
): Promise<void> {
  const file = `${installation.folder}/stillhere.yaml`;
  writeFileSync(
    file,
    `agents:\n${numbersTo(count)
      .map((number) => `  - id: ${idOf(number)}\n`)
      .join('')}`,
  );
  await installation.api('POST', '//api/v1/projects', { id: 'applied' });
  await time('stillhere apply: add, up to 100,000', cli('apply', '-f', file, '--project', 'applied'));
  await time('stillhere apply: the same again', cli('apply', '-f', file, '--project', 'applied'));
  await time('stillhere export: the same', cli('export', '--project', 'applied'));
}

/** Ends the outages long ago, and restarts the server, which prunes as it starts. */
async function timePruning(installation: Installation, size: number): Promise<string> {
  await installation.server.stop();
  await installation.update(size / 10, `"downAt" = null, "newAt" = "lastSeen"`);
  await installation.db.write(async ({ query }) => {
    await query
      .updateTable('agent_offline_alerts')
      .set({ endedAt: 1 })
      .where('agentKey', '<=', size / 10)
      .execute();
    await query
      .updateTable('stillhere_outages')
      .set({ state: 'resolved', endedAt: 1, incidentSeq: null })
      .where('agentKey', '<=', size / 10)
      .execute();
  });
  await installation.start();
  const left = `(select 1 from agent_offline_alerts where "endedAt" = 1 limit 1) as left_over`;
  return timed(installation, size, () => until(async () => (await installation.count(left)) === 0, 300_000));
}

export async function benchWide(backend: Backend): Promise<void> {
  const columns: Map<string, string>[] = [];
  for (const size of SIZES)
    columns.push(await Installation.with(backend, size, (installation) => timeAll(installation, size)));
  const printRow = (name: string, cells: string[]): void =>
    console.log(name.padEnd(48) + cells.map((cell) => cell.padStart(14)).join(''));
  printRow(`${backend.name}: ms (slowest heartbeat meanwhile)`, SIZES.map(formatCount));
  for (const name of columns[0]?.keys() ?? [])
    printRow(
      name,
      columns.map((column) => column.get(name) ?? ''),
    );
}
