import { expect, it, vi } from 'vitest';
import { HeartbeatDriver, type HeartbeatDriverOptions } from '../src/index.js';
import { yieldToIo } from '../src/support/clock.js';
import { VirtualClock } from './support/virtual-clock.js';

function setUp(options: Partial<HeartbeatDriverOptions>, heartbeat = async (_id: string) => {}) {
  const clock = new VirtualClock();
  const beats: string[] = [];
  const presence = {
    heartbeat(id: string) {
      beats.push(`${clock.now()} ${id}`);
      return heartbeat(id);
    },
  };
  const driver = new HeartbeatDriver({ presence, agents: () => ['a'], clock, ...options });
  async function pass(intervals: number) {
    await yieldToIo();
    for (let passed = 0; passed < intervals; passed++) {
      clock.advance(10_000);
      await yieldToIo();
    }
  }
  return { driver, beats, pass };
}

it('is off until started, reads the list at each beat, and starts and stops idempotently', async () => {
  const agents = new Set(['a']);
  const { driver, beats, pass } = setUp({ agents: () => agents });
  await pass(1);
  driver.start();
  driver.start();
  await pass(0);
  agents.add('b');
  await pass(1);
  await Promise.all([driver.stop(), driver.stop()]);
  await pass(2);
  expect(beats).toEqual(['10000 a', '20000 a', '20000 b']);
});

it('skips neither other agents nor later beats when anything fails, its error handler included', async () => {
  const agents = vi.fn(async () => ['bad', 'good']).mockRejectedValueOnce(new Error('no list'));
  const onError = vi.fn(async (_error: unknown, _id?: string) => Promise.reject(new Error('handler')));
  const { driver, beats, pass } = setUp({ agents, onError }, (id) => {
    if (id === 'bad') throw new Error('refused');
    return Promise.resolve();
  });
  driver.start();
  await pass(2);
  expect(beats).toEqual(['10000 bad', '10000 good', '20000 bad', '20000 good']);
  expect(onError.mock.calls.map(([, id]) => id)).toEqual([undefined, 'bad', 'bad']);
});

it('warns once for a run of failures when it has no handler', async () => {
  const warn = vi.spyOn(process, 'emitWarning').mockImplementation(() => {});
  const { driver, pass } = setUp({ agents: () => ['a', 'b'] }, () => Promise.reject(new Error('down')));
  driver.start();
  await pass(3);
  expect(warn.mock.calls).toEqual([['Heartbeats are failing: down', 'StillhereWarning']]);
  warn.mockRestore();
});

it('never piles up rounds on a slow database, even across a restart', async () => {
  let finish = () => {};
  const { driver, beats, pass } = setUp({}, () => new Promise((resolve) => (finish = resolve)));
  driver.start();
  await pass(3);
  void driver.stop();
  driver.start();
  finish();
  await pass(1);
  expect(beats).toEqual(['0 a', '40000 a']);
});

it('names a bad option', () => {
  expect(() => setUp({ intervalMs: 0 })).toThrow(/^intervalMs: /);
  expect(() => setUp({ agents: undefined })).toThrow(/^agents: /);
});
