import { Cron } from 'croner';
import { request } from 'undici';
import type { Clock } from '../../support/async/clock.js';
import { SECOND } from '../../support/time.js';
import type { ApiClient } from '../api-client.js';

const CRON = '* * * * *';
const RUN_SECONDS = 8;
const OUTPUT = 'Dumping orders... 48,210 rows\nDumping customers... 9,377 rows\nUploaded 31.4 MB\n';

/** Runs a job at once and then every minute, with pings. Returns a function that stops it. */
export async function startJob(api: ApiClient, clock: Clock): Promise<() => void> {
  const { pingUrl } = await api.call('POST', '/projects/{project}/agents', {
    body: {
      id: 'db-snapshot',
      labels: { zone: 'eu-central', role: 'backup' },
      schedule: { cron: CRON, timeZone: 'Europe/Berlin' },
      graceSeconds: 90,
    },
  });
  // Errors are ignored, since a ping fails only while the demo is stopping.
  const ping = (signal: string, body?: string): Promise<void> =>
    request(`${pingUrl}/${signal}`, { method: 'POST', body })
      .then((reply) => reply.body.dump())
      .catch(() => {});
  let cancelFinish: (() => void) | undefined;
  const run = (): Promise<void> => {
    cancelFinish?.();
    cancelFinish = clock.after(RUN_SECONDS * SECOND, () => void ping('0', OUTPUT));
    return ping('start');
  };
  await ping('0', OUTPUT);
  await run();
  const schedule = new Cron(CRON, run);
  return () => {
    schedule.stop();
    cancelFinish?.();
  };
}
