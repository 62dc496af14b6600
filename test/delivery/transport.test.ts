import { promises as dns } from 'node:dns';
import { readFileSync } from 'node:fs';
import { createServer as createHttpServer } from 'node:http';
import { createServer as createHttpsServer } from 'node:https';
import { connect, createServer } from 'node:net';
import { pipeline } from 'node:stream';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { serverSettings } from '../../src/cli/settings.js';
import { guardProxied } from '../../src/delivery/net/address-guard.js';
import { objectionTo } from '../../src/delivery/net/address-rule.js';
import { ADMIN_TOKEN, bearer, call, P } from '../helpers/http.js';
import { sender, startTransport } from '../helpers/messages.js';
import { listen } from '../helpers/net/ports.js';
import { lacks } from '../helpers/programs/installed.js';
import { installation, serve } from '../helpers/programs/processes.js';
import { makeCertificate } from '../helpers/programs/services.js';
import { answering, startReceiver } from '../helpers/receiver.js';

const REFUSED = { outcome: 'broken', error: expect.stringContaining('loopback or private') };

describe('the address rule', () => {
  it.each([
    '169.254.169.254',
    '169.254.0.1',
    'fe80::1',
    'fe80::1%br-0',
    '100.100.100.200',
    '168.63.129.16',
    '192.0.0.192',
    'fd00:ec2::254',
    '::ffff:169.254.169.254',
    '::ffff:a9fe:a9fe',
    '::a9fe:a9fe',
    '64:ff9b::a9fe:a9fe',
    '64:ff9b:1::a9fe:a9fe',
    '64:ff9b::6464:64c8',
    '2002:a9fe:a9fe::1',
  ])('refuses %s to everyone', (address) => {
    expect(objectionTo(address, true)).toMatch(/metadata/);
    expect(objectionTo(address, false)).toMatch(/metadata/);
  });

  it.each([
    '127.0.0.1',
    '127.9.9.9',
    '0.0.0.0',
    '10.0.0.1',
    '172.31.0.1',
    '192.168.1.1',
    '100.64.0.1',
    '224.0.0.1',
    '::',
    '::1',
    'fd12::1',
    '::ffff:7f00:1',
    '64:ff9b::a00:1',
    '64:ff9b:1::808:808',
    '2002:7f00:1::',
  ])("allows %s only to an instance admin's channel", (address) => {
    expect(objectionTo(address, true)).toBeUndefined();
    expect(objectionTo(address, false)).toMatch(/private/);
  });

  it.each(['8.8.8.8', '172.32.0.1', '2606:4700::1', '::ffff:808:808', '64:ff9b::808:808'])(
    'allows %s',
    (address) => {
      expect(objectionTo(address, false)).toBeUndefined();
    },
  );
});

describe('the guard', () => {
  it.each(['127.0.0.1', 'localhost', '2130706433'])(
    'keeps an untrusted channel from %s, even with a trusted connection open',
    async (host) => {
      const receiver = await startReceiver();
      const transport = startTransport();
      const config = { url: receiver.url.replace('127.0.0.1', host) };
      await sender('slack', config, true, transport)();

      expect(await sender('slack', config, false, transport)()).toEqual(REFUSED);
      expect(receiver.requests).toHaveLength(1);
    },
  );

  it.each(['127.0.0.1', 'localhost'])(
    'covers SMTP to %s, which ends when the transport closes',
    async (host) => {
      let connections = 0;
      const silent = createServer(() => connections++);
      onTestFinished(() => void silent.close());
      const config = { host, port: await listen(silent), from: 'a@localhost', to: 'b@localhost' };
      const transport = startTransport();
      expect(await sender('email', config, false, transport)()).toEqual(REFUSED);
      const sending = sender('email', config, true, transport)();
      await expect.poll(() => connections).toBe(1);
      await transport.close();
      expect(await sending).toMatchObject({ outcome: 'unavailable' });
    },
  );

  it.each([
    ['https', ['8.8.8.8'], false, /^allowed$/],
    ['https', ['8.8.8.8', '10.0.0.1'], false, /private/],
    ['https', ['169.254.169.254'], true, /metadata/],
    ['http', ['8.8.8.8'], false, /http:/],
    ['https', [], false, /not found/],
    ['http', [], true, /^allowed$/],
  ])(
    'judges a proxied %s name with the answers %j, trusted: %s',
    async (scheme, answers, trusted, expected) => {
      const lookup = vi.spyOn(dns, 'lookup');
      onTestFinished(() => lookup.mockRestore());
      // @ts-expect-error -- the mock is typed by the overload that gives one answer
      lookup.mockResolvedValue(answers.map((address) => ({ address, family: 4 })));
      const verdict = guardProxied(
        { host: 'localhost', proxied: scheme === 'http' ? 'http' : 'https' },
        { trusted, allowed: [] },
      ).then(() => 'allowed', String);
      expect(await verdict).toMatch(expected);
    },
  );
});

describe('replies', () => {
  it('follows no redirect', async () => {
    const receiver = await startReceiver();
    receiver.respond = answering(307, { location: '/elsewhere' });
    expect(await sender('slack', { url: receiver.url })()).toMatchObject({ error: 'HTTP 307' });
    expect(receiver.requests).toHaveLength(1);
  });

  it.each([
    [200, 100_000, undefined],
    [400, 100_000, 'x'.repeat(4096)],
    [400, 3, 'xxx'],
  ])('does not wait for the end of a %i with %i bytes so far', async (status, size, text) => {
    const receiver = await startReceiver();
    receiver.respond = (_request, response) => response.writeHead(status).write('x'.repeat(size));
    const reply = await startTransport().post({ url: receiver.url, body: '{}' }, true);
    expect([reply.status, reply.text]).toEqual([status, text]);
  });
});

describe('proxies', () => {
  it('are read in either letter case, with or without a scheme', () => {
    expect(
      serverSettings({ HTTP_PROXY: 'localhost:3128', https_proxy: 'http://localhost:1', NO_PROXY: 'a,b' })
        .proxies,
    ).toEqual({
      httpProxy: 'http://localhost:3128',
      httpsProxy: 'http://localhost:1',
      noProxy: 'a,b',
    });
    expect(() => serverSettings({ HTTPS_PROXY: 'ftp://localhost' })).toThrow('HTTPS_PROXY: must be an http');
  });

  it('carry plain HTTP, except to hosts in NO_PROXY, and are no way round the guard', async () => {
    const [proxy, receiver] = [await startReceiver(), await startReceiver()];
    const transport = startTransport({
      httpProxy: proxy.url.replace('//', '//me:pw@'),
      httpsProxy: '',
      noProxy: 'localhost',
    });
    await sender('slack', { url: `${receiver.url}/proxied` }, true, transport)();
    await sender(
      'slack',
      { url: `${receiver.url.replace('127.0.0.1', 'localhost')}/direct` },
      true,
      transport,
    )();
    for (const url of [receiver.url, receiver.url.replace('http:', 'https:')])
      expect(await sender('slack', { url }, false, transport)()).toEqual(REFUSED);
    expect(proxy.requests).toMatchObject([
      { path: `${receiver.url}/proxied`, headers: { 'proxy-authorization': `Basic ${btoa('me:pw')}` } },
    ]);
    expect(receiver.requests).toMatchObject([{ path: '/direct' }]);
  });

  it.skipIf(lacks('openssl'))("tunnel a real server's HTTPS", async () => {
    const { cert, key } = makeCertificate();
    const seen: string[] = [];
    const service = createHttpsServer(
      { cert: readFileSync(cert), key: readFileSync(key) },
      (request, response) => {
        seen.push(`POST ${request.url}`);
        response.end();
      },
    );
    const port = await listen(service);
    const proxy = createHttpServer().on('connect', (request, socket) => {
      seen.push(`CONNECT ${request.url}`);
      socket.write('HTTP/1.1 200 OK\r\n\r\n');
      pipeline(socket, connect(port, '127.0.0.1'), socket, () => {});
    });
    onTestFinished(() => [service, proxy].forEach((server) => void server.close()));
    const { url } = await serve(
      await installation('sqlite', {
        HTTPS_PROXY: `http://127.0.0.1:${await listen(proxy)}`,
        NODE_EXTRA_CA_CERTS: cert,
        STILLHERE_ADMIN_TOKEN: ADMIN_TOKEN,
      }),
    );
    const post = (path: string, body?: object) => call('POST', url + P + path, body, bearer(ADMIN_TOKEN));
    const { json } = await post('/channels', {
      name: 'ops',
      type: 'slack',
      config: { url: `https://localhost:${port}/hook` },
    });
    await post(`/channels/${json.id}/test`);
    expect(seen).toEqual([`CONNECT localhost:${port}`, 'POST /hook']);
  });
});
