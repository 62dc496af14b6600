import { expect, it } from 'vitest';
import { temporaryFolder } from '../helpers/databases.js';
import { ADMIN_TOKEN } from '../helpers/http.js';
import { cli } from '../helpers/programs/processes.js';
import { startWorld } from '../helpers/world.js';

async function start() {
  const world = await startWorld('sqlite');
  const env = {
    STILLHERE_URL: world.server.url,
    STILLHERE_TOKEN: ADMIN_TOKEN,
    STILLHERE_DATA_DIR: temporaryFolder(),
  };
  async function run(line: string) {
    const { stdout, stderr } = await cli(env, ...line.split(' '));
    return stdout + stderr;
  }
  return { world, run };
}

it("sets and clears a pool's fields, by name or id", async () => {
  const { world, run } = await start();
  await world.liveFleet('w', 3, { labels: { role: 'w' } });
  await run('pools add web --label role=w --min-share 0.5 --expected 6 --stable 2m --pool-label team=a');
  await world.run();
  expect(await run('pools list')).toMatch(/ALIVE +NEEDED.*\nweb +healthy +3 of 6 +3 +50% +set +role=w/);
  expect(await run('pools set web --name api --min 2 --grace 0 --page-members')).toMatch(/Stable +2 min/);
  const [pool] = await world.list('/pools');
  expect(pool).toMatchObject({
    name: 'api',
    minCount: 2,
    expected: 6,
    graceSeconds: 0,
    labels: { team: 'a' },
    pageMembers: true,
  });

  expect(await run(`pools set ${pool.id} --no-expected`)).toMatch(/Alive +3 of 3\n[^]*Size +learnt/);
  expect(await run('pools set api --no-min --no-min-share')).toContain('give it, minShare or both');
  await run('pools set api --label role=x --no-min --no-grace --no-stable --no-pool-label --no-page-members');
  expect(await world.list('/pools')).toEqual([
    expect.objectContaining({
      selector: { role: 'x' },
      minCount: null,
      minShare: 0.5,
      graceSeconds: null,
      stableSeconds: null,
      labels: {},
      pageMembers: false,
    }),
  ]);
});

it('says when a new job pages, unless it waits for its first run', async () => {
  const { run } = await start();
  expect(await run('agents add eager --cron @daily')).toMatch(/It pages at \S+Z unless/);
  expect(await run('agents add job --cron @daily --wait-for-first-run')).not.toContain('It pages');
  expect(await run('agents set job --grace 5m')).toMatch(/First run +waited for[^]*Pages at +-/);
  expect(await run('agents set job --no-wait-for-first-run')).toMatch(/Pages at +\S+Z/);
});

it('says what holds an agent, and that an incident has ended', async () => {
  const { world, run } = await start();
  const beat = await world.liveFleet('w', 2, { labels: { role: 'w' } });
  await world.api('POST', '/pools', { name: 'web', selector: { role: 'w' }, minCount: 1 });
  await world.run();
  await world.pass(48_000);
  await beat(1);
  expect(await run('agents list')).toMatch(/w-0 +offline \(would be held by pool\).*\n.*w-1 +online +R/);
  await world.pass(43_000);
  await beat(1);
  await world.run();
  expect(await run('agents show w-0')).toMatch(
    /\(confirmed, held by pool\)[^]*Pages at +-\nHold +held by pool/,
  );

  await world.run(91_000);
  await world.run(61_000);
  expect(await run('incidents')).toMatch(/open +Pool web is below its minimum.* (\d) of \1 /);
  await beat();
  await world.run(1000);
  await world.pass(61_000);
  await beat();
  await world.run();
  expect(await run('incidents')).toMatch(/ended .* ago +Pool web is below its minimum.*? +- /);
});
