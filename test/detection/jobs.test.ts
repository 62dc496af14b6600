import { describe, expect, it } from 'vitest';
import { DAY, HOUR, MINUTE, SECOND } from '../../src/support/time.js';
import { ENGINES } from '../helpers/databases.js';
import { P } from '../helpers/http.js';
import { chat, live, pager } from '../helpers/people.js';
import { startWorld } from '../helpers/world.js';

const [RUN_1, RUN_2] = [crypto.randomUUID(), crypto.randomUUID()];
const DAILY = { timeoutSeconds: DAY / SECOND, graceSeconds: 3600 };

describe.each(ENGINES)('jobs on %s', (engine) => {
  it('is late at its slot and pages after the grace, and an early finish meets one slot only', async () => {
    const world = await startWorld(engine);
    const room = await chat(world);
    const token = await world.liveAgent('backup', {
      schedule: { cron: '0 * * * *', timeZone: 'Europe/Berlin' },
      graceSeconds: 300,
    });
    expect((await world.agent('backup')).nextRuns).toEqual(
      [1, 2, 3, 4, 5].map((hour) => `2030-01-01T0${hour}:00:00.000Z`),
    );
    await world.run(HOUR - 30 * SECOND);
    await world.ping(token);
    await world.run(HOUR);
    expect(await world.agent('backup')).toMatchObject({
      condition: 'online',
      status: 'RUNNING',
      pagesAt: '2030-01-01T02:05:00.000Z',
    });
    await world.run(5 * MINUTE);
    expect([(await world.agent('backup')).condition, room.texts()]).toEqual(['late', []]);
    await world.run(30 * SECOND);
    expect(room.texts()).toEqual([
      expect.stringMatching(/backup missed its run.*Due at 2030-01-01 02:00:00 UTC/),
    ]);
  });

  it('owes no slot from before it had the schedule, and gets an allowance for a slot in a gap', async () => {
    const world = await startWorld(engine);
    const hook = await world.webhook();
    await world.liveAgent('a', DAILY);
    await world.run(5 * HOUR + MINUTE);
    await world.api('PATCH', '/agents/a', { schedule: { cron: '0 * * * *' }, graceSeconds: 60 });
    await world.run();
    await world.restart(2 * HOUR);
    await world.run(10 * MINUTE);
    expect(hook.events).toEqual([]);
    await world.run(MINUTE);
    expect(hook.events).toEqual(['agent.offline a']);
  });

  it('still owes a missed slot after its schedule changes, and gives a run an hour by default', async () => {
    const world = await startWorld(engine);
    const hook = await world.webhook();
    await world.liveAgent('late', { schedule: { cron: '30 2 * * *' } });
    const running = await world.liveAgent('running', { timeoutSeconds: DAY / SECOND });
    await world.run(3 * HOUR);
    await world.api('PATCH', '/agents/late', { schedule: { cron: '35 2 * * *' } });
    await world.ping(`${running}/start`);
    await world.run(59 * MINUTE);
    expect(hook.events).toEqual(['agent.offline late']);
  });

  it('opens one episode at the first failure, which only a success ends', async () => {
    const world = await startWorld(engine);
    const [hook, room] = [await world.webhook(), await chat(world)];
    const rule = await world.api('POST', '/rules', {
      name: 'r',
      trigger: 'job.failed',
      actions: [{ type: 'notify' }],
    });
    const { token } = await world.api('POST', '/agents', { id: 'a', ...DAILY });
    await world.request('POST', `/ping/${token}/3`, `${'x'.repeat(2_000_000)}\0password=hunter2`, {});
    expect(await world.list('/episodes')).toMatchObject([{ reason: 'failure', detail: 'Exit code 3.' }]);
    for (const suffix of ['fail', 'start', 'log', '255', 'goodbye']) await world.ping(`${token}/${suffix}`);
    await world.run(HOUR);
    expect(hook.events).toEqual(['agent.offline a']);
    expect(room.texts()).toEqual([expect.stringMatching(/a failed.*Exit code 3/)]);
    expect(JSON.stringify([hook.requests, room.requests])).not.toContain('hunter2');
    expect(await world.list(`/rules/${rule.id}/firings`)).toHaveLength(1);
    expect((await world.list('/agents/a/events')).at(-1).output).toMatch(/^x{9983}\uFFFDpassword=hunter2$/);

    await world.ping(`${token}/0`);
    await world.ping(`${token}/fail`);
    await world.run();
    expect(hook.events).toEqual(['agent.offline a', 'agent.online a', 'agent.offline a']);
  });

  it('pages once for a run that is too long, even though an overlapping one succeeds', async () => {
    const world = await startWorld(engine);
    const hook = await world.webhook();
    const token = await world.liveAgent('a', { timeoutSeconds: 300, maxRunSeconds: 600 });
    await world.ping(`${token}/start?rid=${RUN_1}`);
    await world.run(8 * MINUTE);
    await world.ping(`${token}/start?rid=${RUN_2}`);
    await world.run(MINUTE);
    await world.ping(`${token}?rid=${RUN_2.toUpperCase()}`);
    expect([hook.events, (await world.list('/agents/a/events'))[0]]).toMatchObject([
      [],
      { kind: 'success', durationSeconds: 60 },
    ]);
    await world.run(MINUTE);
    expect(await world.list('/episodes')).toMatchObject([
      { reason: 'overrun', since: '2030-01-01T00:00:00.000Z' },
    ]);
    await world.ping(token.concat(`?rid=${RUN_2}`));
    await world.run(MINUTE);
    expect(hook.events).toEqual(['agent.offline a', 'agent.online a']);
  });

  it('opens no run for a start that arrives after its finish', async () => {
    const world = await startWorld(engine);
    const token = await world.liveAgent('a', DAILY);
    await world.ping(`${token}?rid=${RUN_1}`);
    await world.ping(`${token}/start?rid=${RUN_1}`);
    expect(await world.agent('a')).toMatchObject({ runningSince: null });
  });

  it('makes one incident of many jobs that fail together', async () => {
    const world = await startWorld(engine);
    const phone = await pager(world);
    const { key } = await world.api('POST', '/enrolment-keys', { name: 'k', ...DAILY });
    await live(world, 30, (second) => world.ping(`${key}/job-${second}/fail?create=1`));
    await live(world, 6);
    expect([phone.incidents(), phone.titles().at(-1)]).toEqual([
      1,
      expect.stringContaining('30 agents failed'),
    ]);
  });

  it("speaks Healthchecks' protocol, with the UUID and the ping key that scripts already have", async () => {
    const world = await startWorld(engine);
    await world.api('POST', '/agents', { id: 'a', token: RUN_1 });
    await world.api('POST', '/enrolment-keys', { name: 'k', key: 'fqOOd6-F4MMNuCEnzTU01w', ...DAILY });
    const statusOf = async (path: string, method = 'GET') =>
      (await world.request(method, `/ping/${path}`, undefined, {})).status;
    const cases = {
      [RUN_1]: 200,
      [`${RUN_1}/`]: 200,
      [`${RUN_1}/start`]: 200,
      [`${RUN_2}/start`]: 404,
    };
    for (const [path, status] of Object.entries(cases))
      expect([path, await statusOf(path)]).toEqual([path, status]);
    for (const method of ['PUT', 'DELETE', 'OPTIONS']) expect(await statusOf(RUN_1, method)).toBe(200);
    expect([
      await statusOf('fqOOd6-F4MMNuCEnzTU01w/start?create=1'),
      await statusOf('fqOOd6-F4MMNuCEnzTU01w/db/start?create=1'),
    ]).toEqual([201, 201]);
    expect([await world.agent('start'), await world.agent('db')]).toMatchObject([
      { state: 'online' },
      { state: 'new', runningSince: expect.any(String) },
    ]);
    expect((await world.request('POST', `${P}/agents`, { id: 'b', token: RUN_1 })).status).toBe(409);
    expect((await world.request('GET', `/${RUN_1}/start`)).status).toBe(200);
    await world.api('PATCH', '/agents/a', { enrolmentKeyId: (await world.list('/enrolment-keys'))[0].id });
    expect(await statusOf('fqOOd6-F4MMNuCEnzTU01w/a')).toBe(200);
    expect(JSON.stringify(await world.list('/audit'))).not.toMatch(new RegExp(`${RUN_1}|fqOOd6`));
  });

  it("speaks Uptime Kuma's push protocol", async () => {
    const world = await startWorld(engine);
    const { token } = await world.api('POST', '/agents', { id: 'a' });
    const push = (path: string) => world.request('GET', `/api/push/${path}`, undefined, {});
    expect(await push(`${token}?status=up&msg=OK&ping=`)).toMatchObject({ status: 200, text: '{"ok":true}' });
    await push(`${token}?status=up&msg=OK&status=UP&msg=disk%00full`);
    expect(await world.list('/episodes')).toMatchObject([{ reason: 'failure', detail: 'disk full' }]);
    expect(await push('unknown')).toMatchObject({ status: 404, json: { ok: false } });
  });

  it('ignores all but POST for an agent that asks for it', async () => {
    const world = await startWorld(engine);
    const { token } = await world.api('POST', '/agents', { id: 'a', postOnly: true });
    expect([(await world.ping(token)).status, (await world.ping(`${token}/fail`)).status]).toEqual([
      200, 200,
    ]);
    expect(await world.agent('a')).toMatchObject({ state: 'new' });
    await world.request('POST', `/ping/${token}`, undefined, {});
    expect(await world.agent('a')).toMatchObject({ state: 'online' });
  });
});
