import { existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { temporaryFolder } from '../databases.js';
import { freePort } from '../net/ports.js';
import { requireProgram } from './installed.js';
import { start } from './processes.js';

/** What a location needs to pass WebSockets on. */
export const PASS_UPGRADES = `
  proxy_http_version 1.1;
  proxy_set_header Upgrade $http_upgrade;
  proxy_set_header Connection $connection_upgrade;`;

function configOf(port: number, locations: string) {
  const folders = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'];
  return `daemon off;
    master_process off;
    pid nginx.pid;
    events {}
    http {
      log_format brief '$status $uri';
      access_log access.log brief;
      ${folders.map((name) => `${name}_temp_path ${name};`).join(' ')}
      map $http_upgrade $connection_upgrade { default upgrade; '' close; }
      server {
        listen 127.0.0.1:${port};
        ${locations}
      }
    }`;
}

/** Real nginx on a loopback port, with the given `location` blocks, for the length of this test. */
export async function startNginx(locations: string) {
  const folder = temporaryFolder();
  const pidFile = join(folder, 'nginx.pid');
  const port = await freePort();

  async function launch(config: string) {
    rmSync(pidFile, { force: true });
    writeFileSync(join(folder, 'nginx.conf'), configOf(port, config));
    const started = start(requireProgram('nginx'), ['-p', folder, '-c', 'nginx.conf', '-e', 'stderr']);
    // It writes this file once it listens.
    await expect.poll(() => existsSync(pidFile) || started.child.exitCode !== null).toBe(true);
    if (started.child.exitCode !== null) throw new Error((await started.exited).stderr);
    return started;
  }

  let nginx = await launch(locations);
  return {
    url: `http://127.0.0.1:${port}`,
    /** Each finished request, as `200 /path`. */
    requests: () => readFileSync(join(folder, 'access.log'), 'utf8').split('\n').slice(0, -1),
    /** Cuts every connection, and listens again on the same port. */
    async restart(newLocations = locations) {
      nginx.child.kill('SIGKILL');
      await nginx.exited;
      nginx = await launch(newLocations);
    },
  };
}
