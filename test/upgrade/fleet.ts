import type { World } from '../helpers/world.js';
import { Heartbeats } from './heartbeats.js';
import { LAB } from './people.js';

/** By id, the agents that beat with a token of their own. */
const AGENTS = {
  db: { labels: { team: 'db' } },
  cache: { labels: { team: 'cache' } },
  'rack-1': { labels: { team: 'rack' } },
  'rack-2': { labels: { team: 'rack' } },
  'rack-3': { labels: { team: 'rack' } },
  flapper: { labels: { team: 'edge' }, stableSeconds: 600 },
  patched: { labels: { team: 'patch' } },
  gateway: { labels: { team: 'site' } },
  sensor: { labels: { team: 'site' }, parent: 'gateway' },
  'late-1': { labels: { team: 'late' } },
  'late-2': { labels: { team: 'late' } },
  'late-3': { labels: { team: 'late' } },
  'late-4': { labels: { team: 'late' } },
  fading: {},
  removed: {},
  'é/1 ✓': {
    name: 'Every field, «set»',
    type: 'ocr',
    status: 'SUSPENDED',
    labels: { zone: 'b', role: 'a "quoted" value' },
    capabilities: ['ocr', 'pdf'],
    adapters: ['celery'],
    endpoint: 'http://localhost:9000/ocr',
    metadata: { build: 7, nested: { list: [1, null, 'two'] } },
    timeoutSeconds: 45.5,
    graceSeconds: 0,
    firstContactSeconds: 900,
    stableSeconds: 30,
    parent: 'db',
    token: 'a-token-that-was-chosen',
  },
};

async function addCredentials(world: World, heartbeats: Heartbeats) {
  const rotate = async (overlapSeconds: number) =>
    (await world.api('POST', '/agents/rotated/tokens', { overlapSeconds })).token;
  const revokedToken = await world.liveAgent('rotated');
  const overlappingToken = await rotate(0);
  heartbeats.paths.set('rotated', await rotate(3600));

  const enrol = async (name: string, count: number, fields: object) => {
    const made = await world.api('POST', '/enrolment-keys', { name, ...fields });
    for (let index = 1; index <= count; index++) {
      const id = `${name}-${index}`;
      await world.ping(`${made.key}/${id}?create=1&label=zone=a`);
      heartbeats.paths.set(id, `${made.key}/${id}`);
    }
    return made;
  };
  const workers = await enrol('worker', 3, { labels: { pool: 'workers' }, ephemeral: true });
  const batch = await enrol('batch', 1, { labels: { pool: 'batch' }, timeoutSeconds: 20, graceSeconds: 70 });
  const revoked = await enrol('revoked', 0, {});
  await world.api('DELETE', `/enrolment-keys/${revoked.id}`);
  await world.api('POST', '/agents', { id: 'adopted', enrolmentKeyId: batch.id });
  heartbeats.paths.set('adopted', `${batch.key}/adopted`);
  return { revokedToken, overlappingToken, workersKey: workers.key, revokedKey: revoked.key };
}

/** Adds agents, jobs and pools of every kind, all healthy. */
export async function addFleet(world: World) {
  const heartbeats = new Heartbeats();
  for (const [id, fields] of Object.entries(AGENTS))
    heartbeats.paths.set(id, await world.liveAgent(id, fields));
  // It has the id of an agent of the other project.
  heartbeats.paths.set('lab/db', (await world.request('POST', `${LAB}/agents`, { id: 'db' })).json.token);
  const credentials = await addCredentials(world, heartbeats);

  const job = async (id: string, fields: object) => {
    const schedule = { cron: '30 12 * * *', timeZone: 'Europe/Berlin' };
    const { token } = await world.api('POST', '/agents', { id, schedule, ...fields });
    await world.request('POST', `/ping/${token}`, undefined, {});
    return token;
  };
  const jobs = {
    backup: await job('backup', { labels: { team: 'jobs' }, postOnly: true }),
    report: await job('report', { maxRunSeconds: 300 }),
  };
  await world.api('POST', '/agents', { id: 'unborn', firstContactSeconds: 86_400, ephemeral: true });

  await world.api('POST', '/pools', { name: 'workers', selector: { pool: 'workers' }, minShare: 0.5 });
  await world.api('POST', '/pools', {
    name: 'batch',
    selector: { pool: 'batch' },
    labels: { team: 'batch' },
    minCount: 1,
    graceSeconds: 20,
  });
  return { heartbeats, credentials, jobs };
}
