import { type HttpReply, type HttpRequest, SEND_TIMEOUT_MS } from '../../../src/delivery/net/transport.js';
import { SECOND } from '../../../src/support/time.js';
import type { Request, Sender } from '../checker/inbox/channel.js';
import type { Context } from '../context.js';

const FAILURES = ['503', '429', '400', 'refused', 'hang', 'answer lost'] as const;
type Failure = (typeof FAILURES)[number];

/** For a service whose 400 only a person can fix. */
export const PASSING_FAILURES = FAILURES.filter((failure) => failure !== '400');

interface Receiver {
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
  add(name: string, judge: Receiver['judge'], possible?: readonly Failure[]) {
    const { random } = this.#context;
    const failures = possible ?? random.pick([FAILURES, FAILURES, [random.pick(FAILURES)], ['400'] as const]);
    this.#receivers[name] = {
      rate: random.chance(this.#context.isRough ? 0.4 : 0.08) ? random.pick([0.4, 0.8, 1]) : 0,
      failures,
      judge,
    };
    return `https://receiver.invalid/${name}`;
  }

  async receive({ url, headers = {}, body }: HttpRequest, sender: Sender): Promise<HttpReply | Error> {
    const { random, clock, stormy } = this.#context;
    const channel = new URL(url).pathname.slice(1);
    const { rate, failures, judge } = this.#receivers[channel];
    const outcome = stormy && random.chance(rate) ? random.pick(failures) : 'accepted';
    const taken = outcome === 'accepted' || outcome === 'answer lost';
    judge({ channel, key: headers['webhook-id'] ?? body, body, sender, outcome, taken });
    await clock.sleep(outcome === 'hang' ? SEND_TIMEOUT_MS : random.between(1, 200));
    if (outcome === 'accepted') return { status: 200 };
    if (outcome === '429') return { status: 429, retryAfterMs: random.between(1, 8) * SECOND };
    return outcome === '503' || outcome === '400' ? { status: Number(outcome) } : new Error(outcome);
  }
}
