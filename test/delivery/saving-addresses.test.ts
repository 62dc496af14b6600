import { promises as dns } from 'node:dns';
import { createServer } from 'node:net';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { diagnose } from '../../src/cli/doctor.js';
import { serverSettings } from '../../src/cli/settings.js';
import { objectionTo } from '../../src/delivery/net/address-rule.js';
import { ENGINES, type EngineName, temporaryFolder } from '../helpers/databases.js';
import { bearer, P } from '../helpers/http.js';
import { sender, startTransport } from '../helpers/messages.js';
import { listen } from '../helpers/net/ports.js';
import { startReceiver } from '../helpers/receiver.js';
import { SECRET, startWorld } from '../helpers/world.js';

const MAIL = { host: 'localhost', port: 2525, from: 'a@localhost', to: 'b@localhost' };
const CAUSE_AND_FIX = 'Refused: .*loopback or private.*STILLHERE_ALLOWED_ADDRESSES';

async function start(engine: EngineName, settings = {}) {
  const world = await startWorld(engine, settings);
  const { key } = await world.api('POST', '/api-keys', { name: 'ci', role: 'admin' });
  const byKey = (method: string, path: string, body?: object) =>
    world.request(method, P + path, body, bearer(key));
  return { world, byKey, receiver: await startReceiver() };
}

function ruleOf(webhook: object) {
  return { name: 'restart', trigger: 'worker.offline', actions: [{ type: 'webhook', ...webhook }] };
}

describe('the allow-list', () => {
  it('opens only what it lists', () => {
    const allowed = ['10.1.0.0/16', '192.168.0.7', 'fd12::/16'];
    const isOpen = (address: string) => objectionTo(address, false, allowed) === undefined;
    expect(['10.1.2.3', '::ffff:10.1.2.3', '192.168.0.7', 'fd12::1'].filter((each) => !isOpen(each))).toEqual(
      [],
    );
    expect(['10.2.0.1', '192.168.0.8', '127.0.0.1', 'fd13::1', '2002:a01:203::'].filter(isOpen)).toEqual([]);
  });

  it.each(['10.0.0.256', '10.0.0.0/33', 'relay:25', '*.internal', 'http://relay', 'a;b'])(
    'does not take %s',
    (entry) => {
      expect(() => serverSettings({ STILLHERE_ALLOWED_ADDRESSES: entry })).toThrow(
        /addresses, ranges or host names/,
      );
    },
  );

  it('opens a host by its name, for HTTP and SMTP, and not its address', async () => {
    const { url } = await startReceiver();
    const transport = startTransport(undefined, ['LocalHost.']);
    const send = (type: string, config: object) => sender(type, config, false, transport)();
    expect(await send('slack', { url: url.replace('127.0.0.1', 'localhost') })).toEqual({
      outcome: 'delivered',
    });
    expect(await send('slack', { url })).toMatchObject({ outcome: 'broken' });

    let connections = 0;
    const relay = createServer((socket) => socket.end(`421 Busy ${++connections}\r\n`));
    onTestFinished(() => void relay.close());
    await send('email', { ...MAIL, port: await listen(relay) });
    expect(connections).toBe(1);
  });

  it.each(['169.254.169.254', 'fe80::1', '100.100.100.200', 'fd00:ec2::254'])('never opens %s', (address) => {
    expect(objectionTo(address, false, ['0.0.0.0/0', '::/0', address])).toMatch(/metadata/);
    expect(() => serverSettings({ STILLHERE_ALLOWED_ADDRESSES: address })).toThrow(
      /^STILLHERE_ALLOWED_ADDRESSES: .*metadata/,
    );
  });
});

describe.each(ENGINES)('saving an address on %s', (engine) => {
  it('fails, and changes nothing, if the guard would refuse it', async () => {
    const { world, byKey, receiver } = await start(engine);
    const mail = await world.api('POST', '/channels', { name: 'mail', type: 'email', config: MAIL });
    const rule = await world.api('POST', '/rules', ruleOf({ url: receiver.url }));
    const before = await world.list('/audit');
    const secret = `whsec_${'abcd'.repeat(8)}`;
    const channels = [{ name: 'mail', type: 'email', config: { ...MAIL, to: 'c@localhost' } }];
    const url = `${receiver.url}/hunter2`;
    const attempts: [string, string, object, string][] = [
      ['POST', '/channels', { name: 'new', type: 'slack', config: { url } }, 'config.url'],
      ['PATCH', `/channels/${mail.id}`, { config: { to: 'c@localhost' } }, 'config.host'],
      ['POST', '/rules', { ...ruleOf({ url }), name: 'new' }, 'actions[0].url'],
      ['PATCH', `/rules/${rule.id}`, ruleOf({ secret }), 'actions[0].url'],
      ['POST', '/config?dryRun=true', { channels }, 'channels[0].config.host'],
      ['POST', '/config', { channels, agents: [{ id: 'a' }] }, 'channels[0].config.host'],
      ['POST', '/config', { rules: [ruleOf({ url })] }, 'rules[0].actions[0].url'],
    ];
    for (const [method, path, body, field] of attempts) {
      const { status, json } = await byKey(method, path, body);
      expect([status, json.detail?.split(': ')[0]]).toEqual([400, field]);
      expect(json.detail).toMatch(new RegExp(CAUSE_AND_FIX));
      expect(json.detail).not.toContain('hunter2');
    }
    expect(await world.list('/audit')).toEqual(before);

    // None of these saves a private address in the key's name.
    const kept = { channels: [{ ...channels[0], config: MAIL }], rules: [{ ...ruleOf({}), dryRun: false }] };
    for (const reply of [
      await byKey('POST', '/config', kept),
      await byKey('PATCH', `/channels/${mail.id}`, { name: 'renamed' }),
      await byKey('PATCH', `/rules/${rule.id}`, ruleOf({})),
      await byKey('PATCH', `/channels/${mail.id}`, { config: { host: 'unresolved.invalid' } }),
    ])
      expect(reply.status).toBe(200);
  });

  it('works for everyone once it is allow-listed, and doctor says when it no longer is', async () => {
    const { world, byKey, receiver } = await start(engine, { allowedAddresses: ['127.0.0.0/8'] });
    const config = { url: receiver.url.replace('127.0.0.1', 'localhost') };
    const { json } = await byKey('POST', '/channels', { name: 'ops', type: 'webhook', config });
    await byKey('POST', '/rules', ruleOf({ url: receiver.url }));
    await byKey('POST', '/subscriptions', { channelId: json.id });
    await world.liveAgent('a');
    expect((await byKey('POST', `/channels/${json.id}/test`)).json).toEqual({ ok: true, error: null });

    const problems = async (allowed: string) => {
      const findings = await diagnose({
        ...(engine === 'postgres'
          ? { STILLHERE_DATABASE_URL: world.databaseUrl, STILLHERE_DATA_DIR: temporaryFolder() }
          : { STILLHERE_DATA_DIR: world.databaseUrl.replace(/^sqlite:|\/stillhere.db$/g, '') }),
        STILLHERE_SECRET: SECRET,
        STILLHERE_ALLOWED_ADDRESSES: allowed,
      });
      return findings
        .filter(({ detail }) => new RegExp(`${CAUSE_AND_FIX}|reach nobody`).test(detail))
        .map(({ check }) => check);
    };
    expect(await problems('127.0.0.1')).toEqual([]);
    expect(await problems('')).toEqual([
      'Channel default/ops',
      'Webhook of the rule default/restart',
      'Coverage of default',
    ]);

    world.settings.allowedAddresses = [];
    await world.restart();
    expect((await byKey('POST', `/channels/${json.id}/test`)).json.error).toMatch(/loopback or private/);
    expect(receiver.requests).toHaveLength(1);
  });
});

it('holds up no write for a lookup, and stops asking a name server that does not answer', async () => {
  const { world, byKey } = await start('sqlite');
  const lookup = vi.spyOn(dns, 'lookup').mockReturnValue(new Promise(() => {}));
  onTestFinished(() => lookup.mockRestore());
  const channels = ['a.invalid', 'a.invalid', 'b.invalid', 'c.invalid', '127.0.0.1'].map((host, at) => ({
    name: `mail ${at}`,
    type: 'email',
    config: { ...MAIL, host },
  }));
  const applying = byKey('POST', '/config', { channels });
  for (const lookups of [1, 2]) {
    await expect.poll(() => lookup.mock.calls.length).toBe(lookups);
    await world.liveAgent(`agent-${lookups}`);
    world.clock.advance(3000);
  }
  expect((await applying).json.detail.match(/channels\[\d\]/g)).toEqual(['channels[4]']);
  expect(lookup.mock.calls.map(([host]) => host)).toEqual(['a.invalid', 'b.invalid']);
});

it('takes plain HTTP through a proxy only for an allow-listed address that is written out', async () => {
  const proxy = await startReceiver();
  const { byKey, receiver } = await start('sqlite', {
    allowedAddresses: ['127.0.0.0/8', '::1'],
    proxies: { httpProxy: proxy.url, httpsProxy: '', noProxy: '' },
  });
  const add = (url: string) => byKey('POST', '/channels', { name: url, type: 'webhook', config: { url } });
  expect((await add(receiver.url.replace('127.0.0.1', 'localhost'))).json.detail).toMatch(/behind a proxy/);
  const { json } = await add(receiver.url);
  expect((await byKey('POST', `/channels/${json.id}/test`)).json.ok).toBe(true);
});
