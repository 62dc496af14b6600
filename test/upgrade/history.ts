import type { EngineName } from '../helpers/databases.js';
import { P } from '../helpers/http.js';
import { startReceiver } from '../helpers/receiver.js';
import type { World } from '../helpers/world.js';
import { addChannels, takeDown } from './channels.js';
import { addFleet } from './fleet.js';
import { addPeople, LAB } from './people.js';
import { startReleasedWorld } from './released-world.js';

const RUN_ID = '5f1d7c3e-8a42-4b6f-9c1e-2d7a9b0e4f68';

async function addRules(world: World) {
  const add = (name: string, fields: object) =>
    world.api('POST', '/rules', {
      name,
      trigger: 'worker.offline',
      actions: [{ type: 'notify' }],
      ...fields,
    });
  const hook = await startReceiver();
  const { secret } = await add('restart', {
    conditions: { name: 'late-*', labels: { team: 'late' } },
    actions: [
      { type: 'webhook', url: hook.url },
      { type: 'notify', message: 'Restarting' },
      { type: 'retry' },
    ],
    dryRun: false,
  });
  await add('rehearsal', { trigger: 'job.failed', dryRun: true });
  await add('disabled', { trigger: 'worker.online', enabled: false });
  await add('tripped', { conditions: { name: 'rack-*' }, breaker: { maxFirings: 1, windowSeconds: 7200 } });
  const stopped = { name: 'stopped', trigger: 'worker.offline', actions: [{ type: 'notify' }] };
  await world.request('POST', `${LAB}/rules`, stopped);
  await world.request('PUT', `${LAB}/automation`, { enabled: false });
  return Object.assign(hook, { secret });
}

async function addSilences(world: World) {
  const add = (reason: string, fields: object) =>
    world.api('POST', '/silences', { reason, selector: { team: 'patch' }, ...fields });
  const schedule = { cron: '0 3 * * SUN', timeZone: 'Europe/Berlin' };
  await add('Weekly patching', { name: 'sunday', schedule, durationSeconds: 3600 });
  await add('Moving', { startsAt: '2030-02-01T00:00:00Z', endsAt: '2030-02-02T00:00:00Z' });
  await world.api('DELETE', `/silences/${(await add('A mistake', { durationSeconds: 60 })).id}`);
  return add('Kernel upgrade', { durationSeconds: 900 });
}

/**
 * An installation that the release has run for eight minutes, with every feature in use and work left at every
 * stage from a missed heartbeat to a send. The receivers of the team `late` are still down.
 */
export async function releasedInstallation(engine: EngineName) {
  const old = await startReleasedWorld(engine);
  const people = await addPeople(old);
  const channels = await addChannels(old);
  const { heartbeats, credentials, jobs } = await addFleet(old);
  const restartHook = await addRules(old);
  const silence = await addSilences(old);
  const { olga } = people.users;
  const signal = (path: string, output: string) =>
    old.request('POST', `/ping/${path}`, Buffer.from(output), {});

  // What is over: a gap, a flap's first outage, and an agent that was removed while it was down.
  await heartbeats.live(old, 10);
  await old.restart(40_000);
  await heartbeats.live(old, 10);
  heartbeats.silence('flapper', 'removed');
  await heartbeats.live(old, 100);
  await old.api('DELETE', '/agents/removed');
  heartbeats.paths.delete('removed');
  const [seen] = (await old.request('GET', `${P}/notifications`, undefined, olga.headers)).json.items;
  await old.request('POST', `${P}/notifications/read`, { upTo: seen.id }, olga.headers);

  // What is announced or held.
  heartbeats.silence('db', 'rack-1', 'rack-2', 'rack-3', 'patched', 'gateway', 'sensor');
  heartbeats.silence('worker-1', 'batch-1', 'lab/db');
  await heartbeats.live(old, 30);
  heartbeats.silence('cache');
  await signal(`${jobs.backup}/start`, 'Starting');
  await signal(`${jobs.backup}/log`, 'Halfway ✓');
  await signal(`${jobs.backup}/3`, 'The disk is full');
  await heartbeats.live(old, 100);
  const [cache] = await old.list('/episodes?agentId=cache');
  await old.request('POST', `${P}/episodes/${cache.id}/acknowledge`, undefined, olga.headers);
  heartbeats.resume('flapper', 'rack-1');

  // What is unsent: the first message is fixed and refused, and the news of the others queues behind it.
  const mendReceivers = takeDown(channels.lateHook, channels.pagers.late, restartHook);
  for (const id of ['late-1', 'late-2', 'late-3']) {
    heartbeats.silence(id);
    await heartbeats.live(old, 30);
  }
  await heartbeats.live(old, 20);
  heartbeats.silence('late-4');
  await heartbeats.live(old, 50);
  heartbeats.resume('late-3');
  heartbeats.silence('fading');
  await signal(`${jobs.report}/start?rid=${RUN_ID}`, 'Starting');
  await heartbeats.live(old, 20);
  await heartbeats.beat(old);
  await old.confirm(20_000);
  await heartbeats.beat(old);
  // Every start records a gap. With one here already, the upgrade's own changes nothing that can be read.
  await old.restart();

  return { old, ...people, ...channels, heartbeats, credentials, jobs, restartHook, silence, mendReceivers };
}
