import { writeFileSync } from 'node:fs';
import { request } from 'undici';
import { describe, expect, it } from 'vitest';
import { HOUR } from '../../src/support/time.js';
import { temporaryFolder } from '../helpers/databases.js';
import { call } from '../helpers/http.js';
import { HOSTILE, longest, outage, sender } from '../helpers/messages.js';
import { lacks } from '../helpers/programs/installed.js';
import { cli, installation, serve } from '../helpers/programs/processes.js';
import { makeCertificate, startAlertmanager, startMailpit, startNtfy } from '../helpers/programs/services.js';
import { startReceiver } from '../helpers/receiver.js';

const DELIVERED = { outcome: 'delivered' };

it.skipIf(lacks('prometheus-alertmanager'))(
  'keeps one alert firing in Alertmanager, and then resolves it',
  async () => {
    const hook = await startReceiver();
    const url = await startAlertmanager(hook.url);
    const send = sender('alertmanager', { url });
    const firing = async () => (await call('GET', `${url}/api/v2/alerts`)).json;
    const notified = () => hook.accepted.map(({ json }) => json.status);

    expect(await send(longest(HOSTILE))).toEqual(DELIVERED);
    await send(outage('update', { title: HOSTILE }));
    const alerts = await firing();
    expect(alerts).toMatchObject([
      { labels: { severity: 'critical', incident: 'inc_1' }, annotations: { summary: HOSTILE } },
    ]);
    expect(Date.parse(alerts[0].endsAt)).toBeGreaterThan(Date.now() + 23 * HOUR);
    await expect.poll(notified).toEqual(['firing']);

    await send(outage('last'));
    expect(await firing()).toEqual([]);
    await expect.poll(notified).toEqual(['firing', 'resolved']);

    await sender('alertmanager', { url: `${url}/api/v2/alerts` })(outage('first', { thread: null }));
    const [notice] = await firing();
    expect(Date.parse(notice.endsAt)).toBeLessThan(Date.now() + HOUR);
  },
);

describe.skipIf(lacks('ntfy'))('ntfy', () => {
  it('publishes an outage as urgent and its end as ordinary, always as text', async () => {
    const url = await startNtfy();
    const send = sender('ntfy', { url, topic: 'ops' });
    const messages = [outage('first', { title: HOSTILE }), outage('last'), ...['🚨', '"', '界'].map(longest)];
    for (const message of messages) expect(await send(message)).toEqual(DELIVERED);
    const reply = await request(`${url}/ops/json?poll=1`);
    const published = (await reply.body.text())
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line));
    expect(published.slice(0, 2)).toMatchObject([
      { title: HOSTILE, priority: 5, sequence_id: 'inc_1', click: messages[0].url },
      { title: 'db is back', priority: 3, sequence_id: 'inc_1' },
    ]);
    expect(published.filter(({ message }) => message.includes('Silent since 03:12.'))).toHaveLength(5);
  });

  it('is broken without the right to publish', async () => {
    const url = await startNtfy({ NTFY_AUTH_DEFAULT_ACCESS: 'deny-all' });
    expect(await sender('ntfy', { url, topic: 'ops' })()).toMatchObject({ outcome: 'broken' });
    expect(await sender('ntfy', { url, topic: 'ops', token: 'tk_wrong' })()).toEqual({
      outcome: 'broken',
      error: 'HTTP 401: ntfy does not accept the token or password',
    });
  });
});

describe.skipIf(lacks('mailpit', 'openssl'))('email', () => {
  const login = { username: 'me', password: 'right' };

  function requiringLogin() {
    const file = `${temporaryFolder()}/passwords`;
    writeFileSync(file, 'me:right\n');
    return `--smtp-auth-file=${file}`;
  }

  it('threads an incident under one subject, and repeats a mail exactly', async () => {
    const mailpit = await startMailpit();
    const send = sender('email', mailpit.config);
    const notice = outage('update', {
      thread: null,
      title: `${HOSTILE}\r\nBcc: x@example.test`,
      lines: ['.', HOSTILE],
    });
    for (const message of [outage('first'), outage('first'), outage('last'), notice, longest('界')])
      expect(await send(message)).toEqual(DELIVERED);
    const [first, repeat, last, hostile] = await mailpit.mails();
    const thread = {
      Subject: ['db is down'],
      References: ['<inc_1@example.test>'],
      'Auto-Submitted': ['auto-generated'],
    };
    expect(first.headers).toMatchObject({ ...thread, 'Message-Id': ['<msg_first@example.test>'] });
    expect(last.headers).toMatchObject({ ...thread, 'Message-Id': ['<msg_last@example.test>'] });
    expect(repeat).toMatchObject({ MessageID: first.MessageID, Date: first.Date });
    expect(last.Text).toMatch(/^db is back/);
    expect(hostile).toMatchObject({ Subject: `${HOSTILE} Bcc: x@example.test`, Bcc: [], HTML: '' });
    expect(hostile.Text).toContain(`\r\n.\r\n${HOSTILE}`);
  });

  it('sends a password in the clear only when told to, and is broken by a refusal', async () => {
    const mailpit = await startMailpit(
      requiringLogin(),
      '--smtp-auth-allow-insecure',
      '--smtp-allowed-recipients=^ops@',
    );
    const send = (changes: object) => sender('email', { ...mailpit.config, ...login, ...changes })();
    const broken = (text: string) => ({ outcome: 'broken', error: expect.stringContaining(text) });
    expect(await send({})).toEqual(broken('offers no TLS'));
    expect(await send({ tls: 'none', password: 'wrong' })).toEqual(
      broken('SMTP 535: the server does not accept username'),
    );
    expect(await send({ tls: 'none', to: 'nobody@example.test' })).toEqual(broken('recipient'));
    expect(await mailpit.mails()).toEqual([]);
    expect(await send({ tls: 'none' })).toEqual(DELIVERED);
  });

  it('is retried after a temporary failure', async () => {
    const { config } = await startMailpit('--enable-chaos', '--chaos-triggers=Recipient:451:100');
    expect(await sender('email', config)()).toEqual({
      outcome: 'unavailable',
      error: 'SMTP 451',
      isRefusal: true,
    });
  });

  it.each([
    ['auto', '--smtp-require-starttls'],
    ['implicit', '--smtp-require-tls'],
  ])('logs in with tls=%s, only to a server whose certificate is trusted', async (tls, flag) => {
    const { cert, key } = makeCertificate();
    const mailpit = await startMailpit(
      requiringLogin(),
      flag,
      `--smtp-tls-cert=${cert}`,
      `--smtp-tls-key=${key}`,
    );
    const config = { ...mailpit.config, ...login, tls };
    expect(await sender('email', config)()).toEqual({
      outcome: 'unavailable',
      error: expect.stringContaining('certificate'),
    });

    const env = await installation('sqlite', { NODE_EXTRA_CA_CERTS: cert });
    const client = { ...env, STILLHERE_URL: (await serve(env)).url };
    const settings = Object.entries(config).flatMap(([name, value]) => ['--set', `${name}=${value}`]);
    expect(await cli(client, 'channels', 'add', 'mail', '--type', 'email', ...settings)).toMatchObject({
      code: 0,
      stderr: '',
    });
    await cli(client, 'channels', 'test', 'mail');
    expect(await mailpit.mails()).toMatchObject([{ Subject: 'Test from Stillhere' }]);
  });
});
