import { expect, it, vi } from 'vitest';
import { HeartbeatDriver, type HeartbeatDriverOptions } from '../../src/index.js';
import { yieldToIo } from '../../src/support/async/clock.js';
import { VirtualClock } from '../helpers/virtual-clock.js';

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

it('warns once for each message when it has no handler, and within bounds', async () => {
  const warn = vi.spyOn(process, 'emitWarning').mockImplementation(() => {});
  let ids = ['bad'];
  const { driver, pass } = setUp({ agents: () => ids }, (id) => Promise.reject(new Error(id)));
  driver.start();
  await pass(3);
  ids = ['bad', 'down'];
  await pass(3);
  expect(warn.mock.calls).toEqual(ids.map((id) => [`Heartbeats are failing: ${id}`, 'StillhereWarning']));
  ids = Array.from({ length: 100 }, (_, index) => `${index}`);
  await pass(53);
  expect(warn).toHaveBeenCalledTimes(20);
  await pass(1);
  expect(warn).toHaveBeenCalledTimes(40);
  warn.mockRestore();
});

it('skips only the agent whose heartbeat is stuck, says so, and still stops', async () => {
  const onError = vi.fn();
  const { driver, beats, pass } = setUp({ agents: () => ['stuck', 'b'], onError }, async (id) => {
    if (id === 'stuck') await new Promise(() => {});
  });
  driver.start();
  await pass(2);
  await Promise.all([driver.stop(), pass(1)]);
  expect(beats).toEqual(['0 stuck', '0 b', '10000 b', '20000 b']);
  expect(onError.mock.calls).toEqual([[new Error('heartbeat: no answer within 10000 ms'), 'stuck']]);
});

it('uses the last list while the call for a new one is stuck, and makes no other', async () => {
  let answer = (_ids: string[]) => {};
  const agents = vi
    .fn(async () => ['b'])
    .mockResolvedValueOnce(['a'])
    .mockReturnValueOnce(new Promise((resolve) => (answer = resolve)));
  const onError = vi.fn();
  const { driver, beats, pass } = setUp({ agents, onError });
  driver.start();
  await pass(3);
  expect(agents).toHaveBeenCalledTimes(2);
  answer(['a']);
  await pass(1);
  expect(beats).toEqual(['0 a', '20000 a', '30000 a', '40000 b']);
  expect(onError.mock.calls).toEqual([
    [expect.objectContaining({ message: expect.stringMatching(/^agents: no answer/) }), undefined],
  ]);
});

it('stops without a list that is stuck, and does not beat when it comes', async () => {
  let answer = (_ids: string[]) => {};
  const agents = () => new Promise<string[]>((resolve) => (answer = resolve));
  const { driver, beats, pass } = setUp({ agents, intervalMs: 3_600_000 });
  driver.start();
  await Promise.all([driver.stop(), pass(1)]);
  answer(['a']);
  await pass(1);
  expect(beats).toEqual([]);
});

it('never piles up rounds on a slow database, even across a restart', async () => {
  let finish = () => {};
  const { driver, beats, pass } = setUp({ onError() {} }, () => new Promise((resolve) => (finish = resolve)));
  driver.start();
  await pass(3);
  void driver.stop();
  driver.start();
  await pass(0);
  finish();
  await pass(1);
  expect(beats).toEqual(['0 a', '40000 a']);
});

it('names a bad option', () => {
  expect(() => setUp({ intervalMs: 0 })).toThrow(/^intervalMs: /);
  expect(() => setUp({ agents: undefined })).toThrow(/^agents: /);
});
