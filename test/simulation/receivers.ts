import { type HttpReply, type HttpRequest, SEND_TIMEOUT_MS } from '../../src/notifications/transport.js';
import { SECOND } from '../../src/support/time.js';
import type { Context } from './context.js';
import type { Pages, Sender } from './model/pages.js';

const FAILURES = ['503', '429', '400', 'refused', 'hang', 'answer lost'] as const;

/** The webhooks at the far end. A channel's name is its URL's path. */
export class Receivers {
  readonly names: string[];
  readonly #context: Context;
  readonly #pages: Pages;
  readonly #habits: Record<string, { rate: number; failures: readonly (typeof FAILURES)[number][] }> = {};

  constructor(context: Context, pages: Pages) {
    const { random } = context;
    this.#context = context;
    this.#pages = pages;
    this.names = ['ops', 'team', 'spare'].slice(0, random.between(2, 3));
    for (const name of this.names) {
      const failures = random.pick([FAILURES, FAILURES, [random.pick(FAILURES)], ['400'] as const]);
      this.#habits[name] = { rate: random.pick([0, 0, 0.4, 0.8, 1]), failures };
    }
  }

  async receive({ url, headers = {}, body }: HttpRequest, sender: Sender): Promise<HttpReply | Error> {
    const { random, clock, stormy } = this.#context;
    const channel = new URL(url).pathname.slice(1);
    const { rate, failures } = this.#habits[channel];
    const outcome = stormy && random.chance(rate) ? random.pick(failures) : 'accepted';
    this.#pages.received({
      channel,
      key: headers['webhook-id'],
      body,
      sender,
      outcome,
      taken: outcome === 'accepted' || outcome === 'answer lost',
    });
    await clock.sleep(outcome === 'hang' ? SEND_TIMEOUT_MS : random.between(1, 200));
    if (outcome === 'accepted') return { status: 200 };
    if (outcome === '429') return { status: 429, retryAfterMs: random.between(1, 8) * SECOND };
    return outcome === '503' || outcome === '400' ? { status: Number(outcome) } : new Error(outcome);
  }
}
