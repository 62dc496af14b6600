import { connect as connectTcp, createServer, type Socket } from 'node:net';
import { expect, onTestFinished } from 'vitest';
import { type Clock, type ConnectOptions, connect, type StillhereError } from '../../src/client/index.js';
import { listen } from './net/ports.js';
import type { World } from './world.js';

/** An SDK's clock, which moves only while the SDK rests, so that no real answer can come too late. */
class AgentClock implements Clock {
  #now = 0;
  readonly #timers = new Set<{ at: number; callback: () => void }>();

  constructor(readonly world?: World) {}

  now() {
    return this.#now;
  }

  after(delayMs: number, callback: () => void) {
    const timer = { at: this.#now + Math.ceil(delayMs), callback };
    this.#timers.add(timer);
    return () => void this.#timers.delete(timer);
  }

  /** Infinity once the SDK has stopped. */
  get untilNext() {
    return Math.min(...[...this.#timers].map(({ at }) => at)) - this.#now;
  }

  /** Whether it awaits an answer or a health check, which is when it has a timer to abandon one. */
  get isWaiting() {
    return [...this.#timers].some(({ callback }) => callback.name === 'abandon');
  }

  async rest() {
    await new Promise(setImmediate);
    await expect.poll(() => this.isWaiting, { interval: 1 }).toBe(false);
  }

  /** Moves to the next timer, or by less, and has the server sweep just before it fires. */
  async jump(ms = this.untilNext) {
    await this.world?.run(ms);
    this.#now += ms;
    for (const timer of Array.from(this.#timers)) {
      if (timer.at <= this.#now && this.#timers.delete(timer)) timer.callback();
    }
    await new Promise(setImmediate);
  }

  async pass(ms: number) {
    const end = this.#now + ms;
    for (await this.rest(); this.#now < end; await this.rest())
      await this.jump(Math.min(this.untilNext, end - this.#now));
  }
}

/** The SDK on a clock of its own, which also moves the world's. */
export function startAgent(options: ConnectOptions, world?: World) {
  const clock = new AgentClock(world);
  const errors: StillhereError[] = [];
  const agent = connect({ clock, onError: (error) => errors.push(error), ...options });
  onTestFinished(() => void agent.close());
  return { ...agent, clock, errors, codes: () => errors.map(({ code }) => code) };
}

/** Passes TCP on to a loopback server. While `isHole`, it takes bytes and neither answers nor closes. */
export async function startRelay(to: string, isHole = false) {
  const sockets: Socket[] = [];
  const relay = { url: '', to, isHole, swallowed: 0, connections: 0 };
  const server = createServer((near) => {
    relay.connections++;
    const far = connectTcp(Number(new URL(relay.to).port), '127.0.0.1');
    for (const [from, onward] of [
      [near, far],
      [far, near],
    ] as const) {
      sockets.push(from);
      from.on('data', (data) => (relay.isHole ? relay.swallowed++ : onward.write(data)));
      from.on('error', () => {}).on('close', () => relay.isHole || onward.end());
    }
  });
  relay.url = `http://127.0.0.1:${await listen(server)}`;
  onTestFinished(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  return relay;
}
