import { describe, expect, it } from 'vitest';
import { DAY, MINUTE, SECOND } from '../../src/support/time.js';
import { ENGINES } from '../helpers/databases.js';
import { chat, live, pager } from '../helpers/people.js';
import { answering, startReceiver } from '../helpers/receiver.js';
import { startWorld, type World } from '../helpers/world.js';

async function fail(world: World, id = 'job', labels = {}): Promise<string> {
  const { token } = await world.api('POST', '/agents', { id, labels, timeoutSeconds: DAY / SECOND });
  await world.ping(`${token}/1`);
  await world.run();
  return token;
}

async function minutes(world: World, count: number) {
  for (let minute = 0; minute < count; minute++) await world.run(MINUTE);
  await world.run();
}

describe.each(ENGINES)('a failing channel on %s', (engine) => {
  it.each([401, 422])(
    'is announced after five minutes of %i, to the pagers that it concerns, and that is resolved',
    async (status) => {
      const world = await startWorld(engine);
      const hook = await world.webhook('hook', { selector: { team: 'pay' } });
      const own = await pager(world, 'own', { selector: { team: 'pay', tier: 'prod' } });
      const other = await pager(world, 'other', { selector: { team: 'web' } });
      hook.respond = answering(status);
      await fail(world, 'job', { team: 'pay' });
      await minutes(world, 4);
      expect(own.titles()).toEqual([]);
      await minutes(world, 3);
      expect(own.titles()).toEqual(['The channel hook has been failing for 5 min']);
      hook.respond = answering(200);
      await minutes(world, 1);
      expect([own.titles().slice(1), own.incidents(), other.titles()]).toEqual([['resolve'], 1, []]);
      expect(hook.events).toEqual(['agent.offline job']);
    },
  );

  it("is broken by Slack's invalid_token, and is tried again from a minute upwards", async () => {
    const world = await startWorld(engine);
    const [room, phone] = [await chat(world), await pager(world, 'phone', { events: ['rule.tripped'] })];
    room.respond = (_request, response) => response.writeHead(400).end('invalid_token');
    await fail(world);
    const tries = [];
    for (let minute = 0; minute < 8; minute++) {
      await world.run(MINUTE);
      tries.push(room.requests.length);
    }
    expect(tries).toEqual([2, 3, 3, 4, 4, 4, 4, 5]);
    await world.api('DELETE', `/channels/${room.channelId}`);
    await world.run(SECOND);
    expect(phone.titles()).toEqual(['The channel chat is broken', 'resolve']);
  });

  it("shows a rule's webhook failing on the rule, under its name, and goes on calling after a 410", async () => {
    const world = await startWorld(engine);
    const [room, hook] = [await chat(world, 'chat', { events: ['server.gap'] }), await startReceiver()];
    const actions = [{ type: 'webhook', url: hook.url }];
    const { id } = await world.api('POST', '/rules', {
      name: 'rerun',
      trigger: 'job.failed',
      actions,
      dryRun: false,
    });
    const outcomes = async () =>
      (await world.list(`/rules/${id}/firings`)).map(
        ({ agentId, outcome, error, actions: [{ result }] }) => `${agentId} ${outcome}: ${error ?? result}`,
      );
    hook.respond = ({ body }, response) => response.writeHead(body.includes('"gone"') ? 410 : 200).end();
    const token = await fail(world, 'gone');
    await fail(world, 'next');
    await minutes(world, 6);
    expect(hook.events).toEqual(['job.failed next']);
    expect(await world.list('/rules')).toMatchObject([{ lastError: 'HTTP 410' }]);
    expect(await outcomes()).toEqual(['next executed: queued', 'gone executed: HTTP 410']);
    expect(room.texts()).toEqual([expect.stringContaining('The webhook of the rule rerun has been failing')]);
    await world.ping(token);
    await minutes(world, 1);
    expect(await outcomes()).toEqual(['next executed: queued', 'gone failed: not_delivered']);
    expect(room.texts().slice(1)).toEqual([
      expect.stringContaining('The webhook of the rule rerun has nothing left'),
    ]);
  });

  it('shows a failed test as its last error, and a test claims nothing of agents', async () => {
    const world = await startWorld(engine);
    const room = await chat(world);
    const test = async () => {
      await world.api('POST', `/channels/${room.channelId}/test`);
      return (await world.api('GET', `/channels/${room.channelId}`)).lastError;
    };
    room.respond = answering(500);
    expect(await test()).toBe('HTTP 500');
    room.respond = answering(200);
    expect(await test()).toBeNull();
    expect(room.texts().join()).not.toContain('Nothing is down');
  });
});

it("keeps an alert firing for Alertmanager's group_wait, and ends a notice under its own labels", async () => {
  const world = await startWorld('sqlite');
  const receiver = await startReceiver();
  const { id } = await world.api('POST', '/channels', {
    name: 'am',
    type: 'alertmanager',
    config: { url: receiver.url, groupWaitSeconds: 10 },
  });
  await world.api('POST', '/subscriptions', { channelId: id, events: ['agent.offline', 'rule.tripped'] });
  const alerts = () =>
    receiver.accepted
      .splice(0)
      .map(({ json: [alert] }) => ({ ...alert, firing: Date.parse(alert.endsAt) > Date.now() }));
  await world.ping(await fail(world));
  await live(world, 12);
  expect(alerts()).toMatchObject([{ firing: true }]);
  await live(world, 4);
  expect(alerts()).toMatchObject([{ firing: false }]);

  const rule = await world.api('POST', '/rules', {
    name: 'r',
    trigger: 'job.failed',
    actions: [{ type: 'notify' }],
    breaker: { maxFirings: 1 },
  });
  for (const name of ['a', 'b']) await fail(world, name);
  await world.api('POST', `/rules/${rule.id}/reset`);
  await world.run();
  const [opened, ended, ...more] = alerts().filter(({ labels }) => labels.alertname === 'StillhereNotice');
  expect([opened.firing, ended.firing, ended.labels, more]).toEqual([true, false, opened.labels, []]);
  await world.run(MINUTE);
  expect(alerts().filter(({ labels }) => labels.notice)).toMatchObject([{ firing: false }]);
});
