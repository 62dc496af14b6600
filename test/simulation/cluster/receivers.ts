import { type HttpReply, type HttpRequest, SEND_TIMEOUT_MS } from '../../../src/delivery/net/transport.js';
import { SECOND } from '../../../src/support/time.js';
import type { Request, Sender } from '../checker/inbox/channel.js';
import type { Context } from '../context.js';

const FAILURES = ['503', '429', '400', 'refused', 'hang', 'answer lost'] as const;
type Failure = (typeof FAILURES)[number];

/** For a service that takes any page which is well formed. */
export const PASSING_FAILURES = FAILURES.filter((failure) => failure !== '400');

/** How a receiver answers a request that it will not take, whatever its luck. */
export type Habit = (body: string) => Failure | '413' | '422' | undefined;

interface Receiver {
  habit: Habit | undefined;
  rate: number;
  failures: readonly Failure[];
  judge: (request: Request) => void;
}

/** The services at the far end. A channel's name is its URL's path. */
export class Receivers {
  readonly #context: Context;
  readonly #receivers: Record<string, Receiver> = {};

  constructor(context: Context) {
    this.#context = context;
  }

  /** Gives the new receiver's URL. */
  add(name: string, judge: Receiver['judge'], possible?: readonly Failure[], habit?: Habit) {
    const { random } = this.#context;
    const failures = possible ?? random.pick([FAILURES, FAILURES, [random.pick(FAILURES)], ['400'] as const]);
    this.#receivers[name] = {
      habit,
      rate: random.chance(this.#context.hasFaults ? 0.4 : 0.08) ? random.pick([0.4, 0.8, 1]) : 0,
      failures,
      judge,
    };
    return `https://receiver.invalid/${name}`;
  }

  async receive({ url, headers = {}, body }: HttpRequest, sender: Sender): Promise<HttpReply | Error> {
    const { random, clock, stormy } = this.#context;
    const channel = new URL(url).pathname.slice(1);
    const { habit, rate, failures, judge } = this.#receivers[channel];
    const luck = stormy && random.chance(rate) ? random.pick(failures) : 'accepted';
    const outcome = luck === 'hang' ? luck : (habit?.(body) ?? luck);
    const taken = outcome === 'accepted' || outcome === 'answer lost';
    judge({ channel, key: headers['webhook-id'] ?? body, body, sender, outcome, taken });
    await clock.sleep(outcome === 'hang' ? SEND_TIMEOUT_MS : random.between(1, 200));
    if (outcome === 'accepted') return { status: 200 };
    if (outcome === '429') return { status: 429, retryAfterMs: random.between(1, 8) * SECOND };
    if (outcome === 'refused') return Object.assign(new Error(outcome), { code: 'ECONNREFUSED' });
    return outcome === 'hang' || outcome === 'answer lost' ? new Error(outcome) : { status: Number(outcome) };
  }
}
