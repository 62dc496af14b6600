import { expect } from 'vitest';
import { emptyDatabase } from '../helpers/databases.js';
import { ADMIN_TOKEN, bearer, call, P } from '../helpers/http.js';
import { lastingPort } from '../helpers/net/lasting-port.js';
import { startFake } from '../helpers/net/service-fakes.js';
import type { Environment } from '../helpers/programs/child.js';
import { serve } from '../helpers/programs/processes.js';
import { startReceiver } from '../helpers/receiver.js';

/** A server process that keeps its address when another version takes its place. */
export class Replica {
  readonly url: string;
  #process!: Awaited<ReturnType<typeof serve>>;

  constructor(readonly env: Environment) {
    this.url = `http://127.0.0.1:${env.STILLHERE_PORT}`;
  }

  async start(main: string) {
    this.#process = await serve(this.env, main);
    await expect.poll(() => this.isReady()).toBe(true);
  }

  stop() {
    return this.#process.end('SIGTERM');
  }

  async isReady() {
    return (await call('GET', `${this.url}/readyz`).catch(() => undefined))?.status === 200;
  }

  /** Calls the default project's API, and throws unless it succeeds. */
  async api(method: string, path: string, body?: object) {
    const { status, text, json } = await call(method, this.url + P + path, body, bearer(ADMIN_TOKEN));
    if (status >= 300) throw new Error(`${method} ${path} gave ${status}: ${text}`);
    return json;
  }

  async webhook() {
    const receiver = await startReceiver();
    await this.#subscribe({ name: 'ops', type: 'webhook', config: { url: receiver.url } });
    return receiver;
  }

  async pager(name: string, selector = {}) {
    const fake = await startFake('pagerduty');
    await this.#subscribe({ name, type: 'pagerduty', config: fake.config }, selector);
    return fake;
  }

  async #subscribe(channel: object, selector = {}) {
    const { id } = await this.api('POST', '/channels', channel);
    await this.api('POST', '/subscriptions', { channelId: id, selector });
  }
}

/** Two replicas of a new installation on PostgreSQL, neither of them started. */
export async function twoReplicas(settings: Environment = {}) {
  const databaseUrl = await emptyDatabase('postgres');
  const env = {
    STILLHERE_DATABASE_URL: databaseUrl,
    STILLHERE_SECRET: 'the-secret-of-both-versions',
    STILLHERE_ADMIN_TOKEN: ADMIN_TOKEN,
    // A return through the library is noticed only by a sweep.
    STILLHERE_AGENT_HEALTH_SWEEP_SECONDS: '1',
    ...settings,
  };
  const replica = async () => new Replica({ ...env, STILLHERE_PORT: String(await lastingPort()) });
  return { databaseUrl, env, replicas: [await replica(), await replica()] };
}
