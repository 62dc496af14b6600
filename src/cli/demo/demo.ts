import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { createServer, type Server as HttpServer } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { z } from 'zod';
import { issueLink } from '../../access/one-time-links.js';
import { createUser } from '../../access/users.js';
import { SYSTEM_ACTOR } from '../../audit/log.js';
import type { Server } from '../../http/server.js';
import { systemClock } from '../../support/async/clock.js';
import { ApiClient } from '../api-client.js';
import { print } from '../output.js';
import { serveUntilStopped } from '../serve.js';
import { DEMO_THRESHOLDS, startFleet } from './fleet.js';
import { startJob } from './job.js';

/** Stands in for Slack, and prints what it is sent. */
async function startChat(): Promise<{ chat: HttpServer; url: string }> {
  const chat = createServer((request, response) => {
    json(request)
      .then((body) => print(`  #on-call: ${z.object({ text: z.string() }).parse(body).text}`))
      .catch(() => {})
      .finally(() => response.end('ok'));
  });
  await once(chat.listen(0, '127.0.0.1').unref(), 'listening');
  return { chat, url: `http://127.0.0.1:${z.object({ port: z.number() }).parse(chat.address()).port}` };
}

async function furnish(api: ApiClient, chatUrl: string): Promise<string> {
  const channel = await api.call('POST', '/projects/{project}/channels', {
    body: { name: 'on-call', type: 'slack', config: { url: chatUrl } },
  });
  await api.call('POST', '/projects/{project}/subscriptions', { body: { channelId: channel.id } });
  await api.call('POST', '/projects/{project}/rules', {
    body: {
      name: 'Restart indexers',
      trigger: 'worker.offline',
      conditions: { labels: { role: 'indexer' } },
      actions: [{ type: 'webhook', url: `${chatUrl}/restart` }],
    },
  });
  // Its members page too, or it would hold a part of the zone failure.
  await api.call('POST', '/projects/{project}/pools', {
    body: { name: 'workers', selector: { role: 'worker' }, minShare: 0.75, pageMembers: true },
  });
  await api.call('POST', '/projects/{project}/silences', {
    body: { reason: 'Kernel upgrade', selector: { zone: 'ap-south' }, durationSeconds: 7200 },
  });
  const { key } = await api.call('POST', '/projects/{project}/enrolment-keys', {
    body: { name: 'Demo fleet', ...DEMO_THRESHOLDS },
  });
  return key;
}

async function loginLink({ db, publicUrl }: Server): Promise<string> {
  const link = await db.write(async (tx) => {
    const user = await createUser(tx, 'demo', null, true);
    return issueLink(tx, publicUrl, { kind: 'login', userId: user.id, createdBy: SYSTEM_ACTOR });
  });
  return link.url;
}

/** Takes no setting from the environment, so it can never touch a real installation. */
export async function demo(port: number): Promise<void> {
  const folder = mkdtempSync(join(tmpdir(), 'stillhere-demo-'));
  const env = { STILLHERE_DATA_DIR: folder, STILLHERE_PORT: String(port), STILLHERE_LOG_LEVEL: 'error' };
  const { chat, url } = await startChat();
  let stopFleet: (() => Promise<void>) | undefined;
  let stopJob: (() => void) | undefined;
  try {
    await serveUntilStopped(env, async (server) => {
      const api = new ApiClient(env, 'default');
      const key = await furnish(api, url);
      stopJob = await startJob(api, systemClock);
      print(
        `Open this link, which logs you in:\n\n  ${await loginLink(server)}\n\nCtrl-C stops the demo and deletes its data.\n`,
      );
      stopFleet = startFleet(server.url, key, systemClock, print);
    });
  } finally {
    stopJob?.();
    await stopFleet?.();
    chat.close();
    rmSync(folder, { recursive: true, force: true });
  }
}
