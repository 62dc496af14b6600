import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { expect } from 'vitest';
import { temporaryFolder } from '../databases.js';
import { call } from '../http.js';
import { freePort } from '../net/ports.js';
import { type Program, requireProgram } from './installed.js';
import { start } from './processes.js';

async function startService(
  program: Program,
  readyPath: string,
  argsFor: (address: string, folder: string) => string[],
  env = {},
) {
  const folder = temporaryFolder();
  const address = `127.0.0.1:${await freePort()}`;
  const { output } = start(requireProgram(program), argsFor(address, folder), { TMPDIR: folder, ...env });
  const url = `http://${address}`;
  await expect
    .poll(() =>
      call('GET', url + readyPath).then(
        ({ status }) => status,
        () => output.stderr + output.stdout,
      ),
    )
    .toBe(200);
  return url;
}

/** Real Alertmanager, which notifies the given webhook at once. */
export function startAlertmanager(webhookUrl: string) {
  return startService('prometheus-alertmanager', '/-/ready', (address, folder) => {
    const route = { receiver: 'hook', group_by: ['...'], group_wait: '0s', group_interval: '100ms' };
    const receivers = [{ name: 'hook', webhook_configs: [{ url: webhookUrl }] }];
    writeFileSync(join(folder, 'config.yml'), JSON.stringify({ route, receivers }));
    return [
      `--config.file=${folder}/config.yml`,
      `--storage.path=${folder}`,
      `--web.listen-address=${address}`,
      '--cluster.listen-address=',
    ];
  });
}

export function startNtfy(env = {}) {
  return startService(
    'ntfy',
    '/v1/health',
    (address, folder) => {
      writeFileSync(join(folder, 'server.yml'), `auth-file: ${folder}/auth.db\n`);
      return ['serve', `--config=${folder}/server.yml`, `--listen-http=${address}`];
    },
    env,
  );
}

export async function startMailpit(...args: string[]) {
  const port = await freePort();
  const url = await startService('mailpit', '/readyz', (address) => [
    `--listen=${address}`,
    `--smtp=127.0.0.1:${port}`,
    '--disable-version-check',
    '--smtp-disable-rdns',
    ...args,
  ]);
  await expect.poll(() => isListening(port)).toBe(true);
  const read = async (path: string) => (await call('GET', `${url}/api/v1/${path}`)).json;
  return {
    config: { host: 'localhost', port: String(port), from: 'stillhere@example.test', to: 'ops@example.test' },
    /** Oldest first. */
    async mails() {
      const { messages } = await read('messages');
      return Promise.all(
        messages.toReversed().map(async ({ ID }) => ({
          ...(await read(`message/${ID}`)),
          headers: await read(`message/${ID}/headers`),
        })),
      );
    },
  };
}

function isListening(port: number) {
  const socket = connect(port, '127.0.0.1');
  return once(socket, 'connect')
    .then(
      () => true,
      () => false,
    )
    .finally(() => socket.destroy());
}

/** The files of a self-signed certificate for localhost. */
export function makeCertificate() {
  const folder = temporaryFolder();
  const options =
    'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem -subj /CN=localhost -addext subjectAltName=DNS:localhost';
  execFileSync(requireProgram('openssl'), options.split(' '), { cwd: folder, stdio: 'pipe' });
  return { cert: join(folder, 'cert.pem'), key: join(folder, 'key.pem') };
}
