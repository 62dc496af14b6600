import { connect } from 'node:net';
import { expect, it, onTestFinished } from 'vitest';
import { SECOND } from '../src/support/time.js';
import { startWorld } from './support/world.js';

it('counts no silence before it has read the connections that wait to be accepted', async () => {
  const world = await startWorld('sqlite');
  const token = await world.liveAgent('a');
  const { heartbeats } = world.replica.metrics;
  const before = heartbeats.stored;
  for (let count = 0; count < 50; count++) {
    const socket = connect(Number(new URL(world.server.url).port), '127.0.0.1');
    onTestFinished(() => void socket.destroy());
    socket.write(`GET /ping/${token} HTTP/1.1\r\nHost: stillhere\r\n\r\n`);
  }
  await world.replica.advanceWatch();
  expect(heartbeats.stored - before).toBe(50);
});

it('records a gap when that takes too long, even though the watch advanced just before', async () => {
  const world = await startWorld('sqlite');
  await world.pass(SECOND);
  const lagging = world.replica.advanceWatch();
  world.clock.advance(4 * SECOND);
  await world.db.query
    .updateTable('stillhere_watch')
    .set({ watchedUntil: world.clock.time - SECOND })
    .execute();
  await lagging;
  const gaps = await world.db.query.selectFrom('stillhere_gaps').select(['startedAt', 'endedAt']).execute();
  expect(gaps).toContainEqual({ startedAt: world.clock.time - SECOND, endedAt: world.clock.time });
});
