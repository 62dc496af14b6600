import { describe, expect, it } from 'vitest';
import { forgetStaleNews } from '../../src/runtime/restore.js';
import { DAY, HOUR, MINUTE, SECOND } from '../../src/support/time.js';
import { ENGINES, type EngineName } from '../helpers/databases.js';
import { chat, live, pager } from '../helpers/people.js';
import { answering, startReceiver } from '../helpers/receiver.js';
import { startWorld } from '../helpers/world.js';

/** Three kinds of channel have been told that an agent is down. */
async function inMidIncident(engine: EngineName) {
  const world = await startWorld(engine);
  const [phone, room, hook] = [await pager(world), await chat(world), await world.webhook()];
  const token = await world.liveAgent('a');
  await world.run(91 * SECOND);
  return { world, phone, room, hook, token };
}

describe.each(ENGINES)('everything opened is closed on %s', (engine) => {
  it('closes what a removed channel has open, even if its receiver is down at first', async () => {
    const { world, phone, room, hook } = await inMidIncident(engine);
    phone.respond = answering(503);
    for (const { channelId } of [phone, room, hook]) await world.api('DELETE', `/channels/${channelId}`);
    await live(world, 2);
    expect(await world.list('/channels')).toEqual([]);
    await world.restart();
    phone.respond = answering(202);
    await world.run(MINUTE);
    await world.run();
    expect([phone.titles(), phone.incidents()]).toEqual([['a is down', 'resolve'], 1]);
    expect(room.texts()[1]).toMatch(
      /The channel chat was removed.*does not mean that anything is back.*a is down/,
    );
    expect(hook.events).toEqual(['agent.offline a', 'channel.closed a']);
    expect(await world.db.query.selectFrom('stillhere_channels').select('id').execute()).toEqual([]);
  });

  it('closes at the old address of a repointed channel, and opens and ends at the new one', async () => {
    const { world, phone, hook, token } = await inMidIncident(engine);
    const [newPhone, newHook] = [await startReceiver(), await startReceiver()];
    await world.api('PATCH', `/channels/${phone.channelId}`, {
      config: { url: newPhone.url, routingKey: 'N'.repeat(32) },
    });
    await world.api('PATCH', `/channels/${hook.channelId}`, { config: { url: newHook.url } });
    await live(world, 2);
    await world.ping(token);
    await live(world, 2);
    expect([phone.titles(), phone.accepted[1].json.routing_key]).toEqual([
      ['a is down', 'resolve'],
      'R'.repeat(32),
    ]);
    const [trigger, resolve, ...more] = newPhone.accepted.map(({ json }) => json);
    expect([trigger.payload.summary, resolve.event_action, resolve.dedup_key, more]).toEqual([
      'a is down',
      'resolve',
      trigger.dedup_key,
      [],
    ]);
    expect([hook.events, newHook.events]).toEqual([
      ['agent.offline a', 'channel.closed a'],
      ['agent.offline a', 'agent.online a'],
    ]);
  });

  it('pages the new address at once for trouble that joins an incident whose end was waiting', async () => {
    const world = await startWorld(engine);
    const [phone, newPhone] = [await pager(world), await startReceiver()];
    const beat = await world.liveFleet('quick', 2, { graceSeconds: 0 });
    await world.liveAgent('slow');
    await world.run(31 * SECOND);
    await beat();
    await live(world, 5);
    expect(phone.titles()).toHaveLength(1);
    await world.api('PATCH', `/channels/${phone.channelId}`, {
      config: { url: newPhone.url, routingKey: 'N'.repeat(32) },
    });
    await live(world, 55, (second) => (second % 10 === 0 ? beat() : Promise.resolve()));
    const triggers = newPhone.accepted.filter(({ json }) => json.event_action === 'trigger');
    expect(triggers.map(({ json }) => json.payload.summary)).toEqual(['slow is down']);
    expect(triggers[0].json.dedup_key).not.toBe(phone.accepted[0].json.dedup_key);
  });

  it('tells the new address nothing of an agent that is back and not yet stable, unless it relapses', async () => {
    const world = await startWorld(engine);
    const [phone, newPhone] = [await pager(world), await startReceiver()];
    const token = await world.liveAgent('a', { stableSeconds: 600 });
    await world.run(91 * SECOND);
    await world.ping(token);
    await world.run(SECOND);
    await world.api('PATCH', `/channels/${phone.channelId}`, {
      config: { url: newPhone.url, routingKey: 'N'.repeat(32) },
    });
    await live(world, 10);
    expect([phone.titles(), newPhone.accepted]).toEqual([['a is down', 'resolve'], []]);
    await world.run(81 * SECOND);
    expect(newPhone.accepted.map(({ json }) => json.payload.summary)).toEqual(['a is down']);
    expect(await world.list('/deliveries?status=pending')).toEqual([]);
  });

  it.each(['before', 'during'])(
    'leaves an incident open at a pager that a second channel joined %s it',
    async (when) => {
      const world = await startWorld(engine);
      const phone = await pager(world);
      const addTwin = async () => {
        const config = { routingKey: 'R'.repeat(32), url: phone.url };
        const { id } = await world.api('POST', '/channels', { name: 'twin', type: 'pagerduty', config });
        await world.api('POST', '/subscriptions', { channelId: id });
      };
      const open = () =>
        [...new Map(phone.accepted.map(({ json }) => [json.dedup_key, json.event_action])).values()].filter(
          (action) => action === 'trigger',
        );
      if (when === 'before') await addTwin();
      const token = await world.liveAgent('a');
      await world.run(91 * SECOND);
      await world.pass(SECOND);
      if (when === 'during') await addTwin();
      await world.run();
      await world.api('DELETE', `/channels/${phone.channelId}`);
      await live(world, 2);
      expect(open()).toHaveLength(1);
      await world.ping(token);
      await live(world, 2);
      expect(open()).toEqual([]);
    },
  );

  it('brings a failure that a broken channel had kept to its new address', async () => {
    const world = await startWorld(engine);
    const [room, next] = [await chat(world), await startReceiver()];
    const token = await world.liveAgent('job', { timeoutSeconds: 3600, stableSeconds: 600 });
    for (const suffix of ['/3', '/4', '']) {
      await world.ping(token + suffix);
      for (const ms of [0, 10 * SECOND]) await world.run(ms);
      room.respond = answering(404);
    }
    await world.api('PATCH', `/channels/${room.channelId}`, { config: { url: next.url } });
    await live(world, 2);
    expect(next.accepted.map(({ body }) => body)).toEqual([expect.stringContaining('Exit code 4')]);
  });

  it('sends no stale closing to an address that a webhook is pointed back at', async () => {
    const { world, hook } = await inMidIncident(engine);
    hook.respond = answering(503);
    for (const url of [(await startReceiver()).url, `${hook.url}/hook`]) {
      await world.api('PATCH', `/channels/${hook.channelId}`, { config: { url } });
      await live(world, 2);
    }
    hook.respond = answering(200);
    await world.run(MINUTE);
    expect(hook.events).toEqual(['agent.offline a', 'agent.offline a']);
  });

  it('resolves a notice whose end was still waiting when its pager was removed', async () => {
    const { world, phone, room } = await inMidIncident(engine);
    room.respond = answering(404);
    await world.ping(`${await world.liveAgent('job')}/1`);
    await live(world, 3);
    phone.respond = answering(503);
    await world.api('DELETE', `/channels/${room.channelId}`);
    await live(world, 2);
    await world.api('DELETE', `/channels/${phone.channelId}`);
    phone.respond = answering(202);
    await live(world, 2);
    expect(phone.titles()).toEqual([
      'a is down',
      'job failed',
      'The channel chat is broken',
      'resolve',
      'resolve',
      'resolve',
    ]);
  });

  it('after a restore keeps a pool down, and resolves an opening that may have arrived', async () => {
    const world = await startWorld(engine);
    const phone = await pager(world, 'phone', { selector: { pool: 'w' } });
    const unsure = await pager(world, 'unsure', { selector: { team: 'pay' } });
    unsure.respond = answering(504);
    const token = await world.liveAgent('a', { labels: { team: 'pay' }, graceSeconds: 0 });
    await world.liveFleet('w', 2, { labels: { pool: 'w' } });
    await world.api('POST', '/pools', { name: 'w', selector: { pool: 'w' }, minCount: 2, graceSeconds: 5 });
    for (const seconds of [0, 31, 6]) await world.run(seconds * SECOND);
    world.clock.advance(HOUR);
    await world.db.write((tx) => forgetStaleNews(tx, world.replica.audit, 'test'));
    await world.restart();
    unsure.respond = answering(202);
    await world.ping(token);
    for (const seconds of [0, 10, 10]) await world.run(seconds * SECOND);
    expect(phone.titles()).toEqual([expect.stringContaining('Pool w is below')]);
    expect([unsure.titles().at(-1), unsure.incidents()]).toEqual(['resolve', 1]);
  });

  it('sends nothing for a new name, password or signing secret', async () => {
    const { world, phone, hook } = await inMidIncident(engine);
    await world.api('PATCH', `/channels/${phone.channelId}`, { name: 'renamed' });
    const config = {
      url: `${hook.url.replace('//', '//user:new@')}/hook`,
      secret: `whsec_${'A'.repeat(32)}`,
    };
    await world.api('PATCH', `/channels/${hook.channelId}`, { config });
    await live(world, 2);
    expect([phone.titles(), hook.events]).toEqual([['a is down'], ['agent.offline a']]);
  });

  it('resolves a passing notice at once', async () => {
    const world = await startWorld(engine);
    const phone = await pager(world, 'phone', { events: ['server.gap'] });
    await world.restart(HOUR);
    await world.run();
    expect([phone.titles(), phone.incidents()]).toEqual([
      ['Stillhere was not watching for 1 h', 'resolve'],
      1,
    ]);
  });

  it('after a restore resolves nothing that is down, and tells a channel that was behind only of that', async () => {
    const world = await startWorld(engine);
    const [phone, room, hook] = [await pager(world), await chat(world), await world.webhook()];
    room.respond = hook.respond = answering(503);
    const job = await world.liveAgent('job', { timeoutSeconds: DAY / SECOND });
    await world.liveAgent('dead');
    await world.ping(`${job}/3`);
    for (const ms of [0, 100 * SECOND]) await world.run(ms);
    const recovered = await world.liveAgent('recovered');
    await world.run(100 * SECOND);
    expect(phone.titles()).toEqual(['job failed', 'dead is down', 'recovered is down']);

    world.clock.advance(HOUR);
    await world.db.write((tx) => forgetStaleNews(tx, world.replica.audit, 'test'));
    await world.restart();
    room.respond = hook.respond = answering(200);
    await world.run(30 * SECOND);
    await world.ping(recovered);
    await world.api('PATCH', '/agents/recovered', { timeoutSeconds: DAY / SECOND });
    for (const ms of [0, 2 * MINUTE, SECOND]) await world.run(ms);
    expect(await world.agent('job')).toMatchObject({ condition: 'down' });
    expect(phone.accepted.slice(3).map(({ json }) => [json.event_action, json.dedup_key])).toEqual([
      ['resolve', phone.accepted[2].json.dedup_key],
    ]);
    expect(hook.events).toEqual(['agent.offline job', 'agent.offline dead']);
    expect(room.accepted.map(({ json }) => json.text)).toEqual(['job failed', 'dead is down']);
    expect(await world.list('/deliveries?status=pending')).toEqual([]);
  });
});
