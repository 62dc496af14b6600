import { describe, expect, it } from 'vitest';
import { ENGINES } from '../helpers/databases.js';
import { startWorld, type World } from '../helpers/world.js';

const URL = 'http://127.0.0.1:9/hook?secret=in-the-url';
const schedule = { cron: '0 3 * * *', timeZone: 'UTC' };
const agent = {
  id: 'a',
  labels: { zone: 'b' },
  metadata: { password: 'in-the-metadata' },
  token: 'the-agents-own-token',
};
const pool = { name: 'p', selector: { zone: 'b' }, minCount: 1 };
const channel = { name: 'c', type: 'webhook', config: { url: URL } };
const rule = { name: 'r', trigger: 'worker.offline', actions: [{ type: 'notify' }] };
const silence = { name: 's', selector: {}, reason: 'backup', schedule };

/** By action, less the ids, which are random. */
async function rowsOf(world: World) {
  const rows = (await world.list('/audit')).filter(({ action }) => action !== 'config.applied');
  const text = JSON.stringify(
    Object.fromEntries(
      rows.map(({ action, actor, target, details }) => [action, { actor, target, details }]),
    ),
  );
  return JSON.parse(text.replaceAll(/_[0-9a-f]{16}/g, ''));
}

describe.each(ENGINES)('audit rows on %s', (engine) => {
  it('are the same whether the API or a file makes the change, and hold no secret', async () => {
    const byApi = await startWorld(engine);
    await byApi.api('POST', '/agents', { ...agent, timeoutSeconds: 90 });
    const { id: poolId } = await byApi.api('POST', '/pools', pool);
    const { id: channelId } = await byApi.api('POST', '/channels', channel);
    const { id: subscriptionId } = await byApi.api('POST', '/subscriptions', { channelId });
    const { id: ruleId } = await byApi.api('POST', '/rules', rule);
    await byApi.api('POST', '/silences', { ...silence, durationSeconds: 60 });
    await byApi.api('PATCH', '/agents/a', { timeoutSeconds: 30 });
    await byApi.api('PATCH', `/pools/${poolId}`, { minCount: 2 });
    await byApi.api('PATCH', `/rules/${ruleId}`, { enabled: false });
    const paths = [
      'agents/a',
      `pools/${poolId}`,
      `subscriptions/${subscriptionId}`,
      `channels/${channelId}`,
      `rules/${ruleId}`,
    ];
    for (const path of paths) await byApi.api('DELETE', `/${path}`);

    const byFile = await startWorld(engine);
    await byFile.api('POST', '/config', {
      agents: [{ ...agent, timeout: '90s' }],
      pools: [pool],
      channels: [channel],
      subscriptions: [{ channel: 'c' }],
      rules: [rule],
      silences: [{ ...silence, duration: '1m' }],
    });
    await byFile.api('POST', '/config', {
      agents: [{ ...agent, timeout: '30s' }],
      pools: [{ ...pool, minCount: 2 }],
      rules: [{ ...rule, enabled: false }],
    });
    await byFile.api('POST', '/config?prune=true', { agents: [], pools: [], channels: [], rules: [] });

    const rows = await rowsOf(byFile);
    expect(rows).toEqual(await rowsOf(byApi));
    expect(Object.keys(rows)).toHaveLength(14);
    expect(rows['agent.updated']).toEqual({
      actor: 'admin-token',
      target: 'a',
      details: { timeoutSeconds: 30 },
    });
    expect(JSON.stringify(rows)).not.toMatch(/in-the-|own-token/);
  });
});
