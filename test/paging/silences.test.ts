import { describe, expect, it } from 'vitest';
import { DAY, HOUR, MINUTE, SECOND } from '../../src/support/time.js';
import { ENGINES } from '../helpers/databases.js';
import { startWorld } from '../helpers/world.js';

const WINDOW = { selector: { zone: 'b' }, reason: 'Kernel upgrade', durationSeconds: 600 };
const IN_B = { labels: { zone: 'b' } };

describe.each(ENGINES)('silences on %s', (engine) => {
  it('records every episode, and pages once for the agent that never returns', async () => {
    const world = await startWorld(engine);
    const hook = await world.webhook();
    const rule = await world.api('POST', '/rules', {
      name: 'r',
      trigger: 'worker.offline',
      actions: [{ type: 'notify' }],
    });
    const [inside, after, tail] = [
      await world.liveAgent('inside', IN_B),
      await world.liveAgent('after', IN_B),
      await world.liveAgent('tail', IN_B),
    ];
    await world.liveAgent('never', IN_B);
    await world.liveAgent('elsewhere');
    expect(await world.api('GET', '/silences/preview?label=zone=b')).toEqual({
      count: 4,
      sample: ['after', 'inside', 'never', 'tail'],
    });
    expect(await world.api('POST', '/silences', WINDOW)).toMatchObject({
      state: 'active',
      createdBy: 'admin-token',
    });

    for (let second = 20; second <= 900; second += 20) {
      await world.run(20 * SECOND);
      if (second >= 300) await world.ping(inside);
      if (second >= 620) await world.ping(after);
      if (second <= 520 || second >= 620) await world.ping(tail);
      expect(hook.events.includes('agent.offline never')).toBe(second >= 700);
    }
    expect(hook.events).toEqual(['agent.offline elsewhere', 'agent.offline never']);
    expect(await world.list('/audit?action=agent.offline_detected')).toHaveLength(5);
    expect(await world.list(`/rules/${rule.id}/firings`)).toHaveLength(2);
  });

  it('never swallows the end of something already announced', async () => {
    const world = await startWorld(engine);
    const hook = await world.webhook();
    const token = await world.liveAgent('a', IN_B);
    await world.run(91 * SECOND);
    await world.api('POST', '/silences', WINDOW);
    await world.ping(token);
    await world.run();
    expect(hook.events).toEqual(['agent.offline a', 'agent.online a']);
  });

  it('recurs in its time zone, and holds nothing that fails after it', async () => {
    const world = await startWorld(engine);
    const hook = await world.webhook();
    const token = await world.liveAgent('job', { ...IN_B, timeoutSeconds: (10 * DAY) / SECOND });
    const silence = await world.api('POST', '/silences', {
      ...WINDOW,
      schedule: { cron: '0 3 * * *', timeZone: 'Europe/Berlin' },
    });
    expect(silence).toMatchObject({
      state: 'scheduled',
      window: { startsAt: '2030-01-01T02:00:00.000Z', endsAt: '2030-01-01T02:10:00.000Z' },
    });
    await world.pass(DAY + 2 * HOUR + MINUTE);
    for (const suffix of ['/fail', '']) await world.ping(token + suffix);
    await world.run(9 * MINUTE + SECOND);
    expect(hook.events).toEqual([]);
    await world.ping(`${token}/fail`);
    await world.run();
    expect(hook.events).toEqual(['agent.offline job']);
  });

  it('does not hold for ever when it recurs within the fresh window, nor lose an ephemeral agent', async () => {
    const world = await startWorld(engine, { ephemeralRetentionMs: MINUTE });
    const hook = await world.webhook();
    await world.api('POST', '/silences', {
      ...WINDOW,
      durationSeconds: 3000,
      schedule: { cron: '0 * * * *' },
    });
    await world.liveAgent('a', { ...IN_B, graceSeconds: 1200, ephemeral: true });
    for (let minutes = 5; minutes <= 175; minutes += 5) {
      await world.run(5 * MINUTE);
      expect(hook.events.includes('agent.offline a')).toBe(minutes === 175);
    }
  });

  it('gives a fresh window when it is ended early, and must have an end', async () => {
    const world = await startWorld(engine);
    const hook = await world.webhook();
    await expect(world.api('POST', '/silences', { selector: {}, reason: 'x' })).rejects.toThrow(
      /a silence must end/,
    );
    const { id } = await world.api('POST', '/silences', { ...WINDOW, durationSeconds: DAY / SECOND });
    await world.liveAgent('a', IN_B);
    await world.run(HOUR);
    await world.api('DELETE', `/silences/${id}`);
    await world.run(89 * SECOND);
    expect([hook.events, await world.list('/silences')]).toEqual([[], []]);
    await world.run(SECOND);
    expect(hook.events).toEqual(['agent.offline a']);
  });
});
