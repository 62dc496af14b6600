import { expect, it } from 'vitest';
import { yieldToIo } from '../../src/support/async/clock.js';
import { Loop, type LoopOptions } from '../../src/support/async/loop.js';
import { VirtualClock } from '../helpers/virtual-clock.js';

function startLoop(round: (count: number) => ReturnType<LoopOptions['round']>) {
  const clock = new VirtualClock();
  const starts: number[] = [];
  const log = { info() {}, warn() {}, error() {} };
  const loop = new Loop({
    name: 'test',
    clock,
    log,
    intervalMs: 10_000,
    spacingMs: 200,
    round: () => round(starts.push(clock.now())),
  });
  loop.start();
  async function pass(ms: number, each = () => {}) {
    for (let passed = 0; passed < ms; passed += 100) {
      each();
      for (let turns = 0; turns < 3; turns++) {
        clock.advance(0);
        await yieldToIo();
      }
      clock.advance(100);
    }
  }
  return { loop, starts, pass };
}

it('runs each interval, or when a round says that work is due', async () => {
  const { starts, pass } = startLoop(async (count) => (count === 2 ? 1500 : undefined));
  await pass(22_000);
  expect(starts).toEqual([0, 10_000, 11_500, 21_500]);
});

it('runs at most five times a second however often it is woken', async () => {
  const { loop, starts, pass } = startLoop(async () => {});
  await pass(900, () => loop.wake());
  expect(starts).toEqual([0, 200, 400, 600, 800]);
});

it('goes again at once while there is more', async () => {
  const { starts, pass } = startLoop(async (count) => (count < 3 ? 'more' : undefined));
  await pass(1000);
  expect(starts).toEqual([0, 0, 0]);
});

it('outlives a round that throws and one that hangs', async () => {
  const { starts, pass } = startLoop((count) => {
    if (count === 1) throw new Error('broken');
    return count === 2 ? new Promise(() => {}) : Promise.resolve();
  });
  await pass(32_000);
  expect(starts).toEqual([0, 1000, 31_000]);
});

it('runs no round once stopped', async () => {
  const { loop, starts, pass } = startLoop(async () => {});
  await pass(100);
  await loop.stop();
  await pass(20_000, () => loop.wake());
  expect(starts).toEqual([0]);
});
