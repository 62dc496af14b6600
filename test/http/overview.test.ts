import { describe, expect, it } from 'vitest';
import { SharedAnswers } from '../../src/http/shared-answers.js';
import { SECOND } from '../../src/support/time.js';
import { member } from '../helpers/accounts.js';
import { ENGINES } from '../helpers/databases.js';
import { P } from '../helpers/http.js';
import { VirtualClock } from '../helpers/virtual-clock.js';
import { startWorld } from '../helpers/world.js';

describe.each(ENGINES)("the dashboard's answers on %s", (engine) => {
  it('counts, groups, searches and explains', async () => {
    const world = await startWorld(engine);
    await world.liveAgent('down', { name: 'ÄRGER 100%', labels: { zone: 'b' } });
    await world.pass(50 * SECOND);
    await world.liveAgent('late', { labels: { zone: 'b', tier: 'web' } });
    await world.run(41 * SECOND);
    await world.liveAgent('online', { labels: { zone: 'a' } });
    await world.api('POST', '/agents', { id: 'new' });
    expect(await world.api('GET', '/summary')).toMatchObject({
      agents: { new: 1, online: 1, late: 1, down: 1 },
      openIncidents: 1,
      wouldBeHeard: false,
    });
    expect(await world.api('GET', '/labels')).toEqual({ names: ['tier', 'zone'] });
    expect((await world.api('GET', '/fleet?groupBy=zone')).groups).toEqual([
      { value: 'a', new: 0, online: 1, late: 0, down: 0 },
      { value: 'b', new: 0, online: 0, late: 1, down: 1 },
      { value: null, new: 1, online: 0, late: 0, down: 0 },
    ]);
    const found = async (query: string) => (await world.list(`/agents?${query}`)).map((agent) => agent.id);
    expect([
      await found('search=%C3%A4rger'),
      await found('search=%25'),
      await found('search=_'),
      await found('condition=late'),
    ]).toEqual([['down'], ['down'], [], ['late']]);

    await world.webhook('typo', { selector: { zone: 'typo' } });
    expect(await world.api('GET', '/summary')).toMatchObject({ wouldBeHeard: false });
    await world.webhook('zone-b', { selector: { zone: 'b' } });
    expect(await world.api('GET', '/agents/down/explanation')).toMatchObject({
      reasons: [expect.stringContaining('silent for 1 min 30 s'), 'No channel was told of that outage.'],
      recipients: [{ name: 'zone-b' }],
    });
    expect((await world.api('GET', '/agents/online/explanation')).reasons[1]).toContain(
      'No subscription matches',
    );
    expect(await world.api('GET', '/summary')).toMatchObject({ wouldBeHeard: true });
    expect((await world.api('GET', '/agents/down/timeline')).episodes).toHaveLength(1);
  });

  it("keeps each user's own mark in the bell", async () => {
    const world = await startWorld(engine);
    const [reader, other] = [await member(world, 'viewer'), await member(world, 'operator')];
    await world.liveAgent('a');
    await world.run(91 * SECOND);
    await world.request(
      'POST',
      `${P}/notifications/read`,
      { upTo: (await world.list('/notifications'))[0].id },
      reader.headers,
    );
    const unread = async ({ headers }) =>
      (await world.request('GET', `${P}/summary`, undefined, headers)).json.unread;
    expect([await unread(reader), await unread(other)]).toEqual([0, 1]);
  });
});

it('finds and counts across the slices of a large fleet', async () => {
  const world = await startWorld('sqlite');
  await world.liveFleet('w', 10_050, { labels: { zone: 'b' } });
  expect((await world.list('/agents?search=-999&label=zone=b')).map((agent) => agent.id)).toEqual([
    'w-999',
    ...Array.from({ length: 10 }, (_value, at) => `w-999${at}`),
  ]);
  expect(await world.list('/agents?search=w-')).toHaveLength(1000);
  expect((await world.api('GET', '/summary')).agents.online).toBe(10_050);
  expect((await world.request('GET', `${P}/audit.csv`)).text.trim().split('\n')).toHaveLength(10_052);
});

it('exports cells that a spreadsheet will not run', async () => {
  const world = await startWorld('sqlite');
  await world.api('POST', '/agents', { id: '=HYPERLINK("x"),1' });
  expect((await world.request('GET', `${P}/audit.csv`)).text).toContain(
    `"agent.created","'=HYPERLINK(""x""),1"`,
  );
});

it('shares a costly answer for a while, and never a cheap one', async () => {
  const clock = new VirtualClock();
  const answers = new SharedAnswers<number>(clock);
  let runs = 0;
  const ask = (key: string, costMs: number) =>
    answers.get(key, async () => {
      clock.advance(costMs);
      return ++runs;
    });
  expect([await ask('cheap', 1), await ask('cheap', 1)]).toEqual([1, 2]);
  expect([
    ...(await Promise.all([ask('costly', 100), ask('costly', 100)])),
    await ask('costly', 100),
  ]).toEqual([3, 3, 3]);
  clock.advance(9 * SECOND);
  expect(await ask('costly', 100)).toBe(4);
});
