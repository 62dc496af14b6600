import { connect } from 'node:net';
import { expect, it, onTestFinished } from 'vitest';
import { hashSecret } from '../../src/access/secrets.js';
import { MAX_WAITING } from '../../src/ingest/admission.js';
import { SECOND } from '../../src/support/time.js';
import { failWrites } from '../helpers/databases.js';
import { startWorld } from '../helpers/world.js';

it('counts no silence before it has read the connections that wait to be accepted', async () => {
  const world = await startWorld('sqlite');
  const token = await world.liveAgent('a');
  const { ingest } = world.replica;
  const before = ingest.stored;
  for (let count = 0; count < 50; count++) {
    const socket = connect(Number(new URL(world.server.url).port), '127.0.0.1');
    onTestFinished(() => void socket.destroy());
    socket.write(`GET /ping/${token} HTTP/1.1\r\nHost: stillhere\r\n\r\n`);
  }
  await world.replica.watch.advance();
  expect(ingest.stored - before).toBe(50);
});

it('records a gap when that takes too long, even though the watch advanced just before', async () => {
  const world = await startWorld('sqlite');
  await world.pass(SECOND);
  const lagging = world.replica.watch.advance();
  world.clock.advance(4 * SECOND);
  await world.db.query
    .updateTable('stillhere_watch')
    .set({ watchedUntil: world.clock.time - SECOND })
    .execute();
  await lagging;
  const gaps = await world.db.query.selectFrom('stillhere_gaps').select(['startedAt', 'endedAt']).execute();
  expect(gaps).toContainEqual({ startedAt: world.clock.time - SECOND, endedAt: world.clock.time });
});

it('sheds past its limit, turns unready while that goes on, and pages the dead but no agent that it shed', async () => {
  const world = await startWorld('sqlite');
  const hook = await world.webhook();
  const busy = [
    { hash: hashSecret(await world.liveAgent('x')) },
    { hash: hashSecret(await world.liveAgent('y')) },
  ];
  await world.liveAgent('dead', { timeoutSeconds: 3, graceSeconds: 0 });
  const shed = { hash: hashSecret(await world.liveAgent('shed', { timeoutSeconds: 3, graceSeconds: 0 })) };
  const { ingest } = world.replica;
  const sweepAfter = (ms: number) => {
    world.clock.advance(ms);
    return world.replica.sweep();
  };
  for (let second = 0; second < 6; second++) {
    const taken = Array.from({ length: MAX_WAITING }, (_value, at) => ingest.beat(busy[at % 2]));
    await expect(ingest.beat(shed)).rejects.toMatchObject({ kind: 'unavailable' });
    await Promise.all(taken);
    await sweepAfter(SECOND);
  }
  expect((await world.request('GET', '/readyz')).status).toBe(503);
  await world.run(2 * SECOND);
  expect([(await world.request('GET', '/readyz')).status, hook.events]).toEqual([
    200,
    ['agent.offline dead'],
  ]);
});

it('forgets credentials when the database fails, since it may come back without them', async () => {
  const world = await startWorld('sqlite');
  const token = await world.liveAgent('lost');
  const fix = await failWrites(world.db, 'update', 'stillhere_watch');
  await expect(world.replica.watch.advance()).rejects.toThrow('injected failure');
  await fix();
  await world.db.query.deleteFrom('agent_tokens').execute();
  expect(await world.replica.ingest.beat({ hash: hashSecret(token) })).toBeUndefined();
});
