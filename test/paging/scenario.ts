import { parse } from 'yaml';
import { hashSecret } from '../../src/access/secrets.js';
import { SECOND } from '../../src/support/time.js';
import { chat, pager } from '../helpers/people.js';
import type { Received } from '../helpers/receiver.js';
import type { World } from '../helpers/world.js';

const TICK_MS = 2 * SECOND;
const UNITS = { s: 1000, m: 60_000, h: 3_600_000 };

function toMs(duration: string) {
  return Number.parseInt(duration, 10) * UNITS[duration.slice(-1)];
}

/** `w-1..3` stands for w-1, w-2 and w-3. */
function expand(names: string[]) {
  return names.flatMap((name) => {
    const [, prefix, from, to] = /^(.*?)(\d+)\.\.(\d+)$/.exec(name) ?? [];
    return to ? Array.from({ length: +to - +from + 1 }, (_value, at) => prefix + (+from + at)) : [name];
  });
}

/**
 * Plays a script on a real server. Each line is a command below, then names, then fields in YAML's flow style. What
 * each channel gets is written under the command during which it arrived.
 */
export class Scenario {
  readonly #world: World;
  readonly #tokens = new Map<string, string>();
  /** The agents that are alive, and when each beats next. */
  readonly #beating = new Map<string, { everyMs: number; at: number }>();
  readonly #channels = new Map<string, { channelId: string; unread: () => string[] }>();
  #output: string[] = [];

  constructor(world: World) {
    this.#world = world;
  }

  /** Gives the script again, with what happened in place of the lines that start with ">". */
  async play(script: string) {
    const lines: string[] = [];
    for (const line of script.split('\n').filter((each) => !each.startsWith('>'))) {
      const [, words = '', fields = '{}'] = /^([^{]*)(\{.*)?$/.exec(line) ?? [];
      const [command, ...names] = words.trim().split(/\s+/);
      if (command && !command.startsWith('#')) await this.#commands[command](expand(names), parse(fields));
      lines.push(line, ...this.#output.splice(0).map((text) => `> ${text}`));
    }
    return lines.join('\n');
  }

  readonly #commands: Record<string, (names: string[], fields) => Promise<unknown>> = {
    chat: async ([name], subscription) =>
      this.#listen(name, await chat(this.#world, name, subscription), ({ json: { text, blocks } }) => [
        text,
        ...(blocks.find(({ type }) => type === 'section')?.text.text.split('\n') ?? []),
      ]),
    pager: async ([name], subscription) => {
      const keys: string[] = [];
      this.#listen(name, await pager(this.#world, name, subscription), ({ json: { dedup_key, payload } }) => {
        if (!keys.includes(dedup_key)) keys.push(dedup_key);
        return [
          `#${keys.indexOf(dedup_key) + 1} ${payload ? `${payload.severity}: ${payload.summary}` : 'resolved'}`,
        ];
      });
    },
    webhook: async ([name], subscription) =>
      this.#listen(name, await this.#world.webhook(name, subscription), ({ json: { type, data } }) => [
        `${type} ${data.episodes.map(({ agentId, unconfirmed }) => (unconfirmed ? `${agentId} (unconfirmed, ${data.severity})` : agentId)).join(', ')}`,
      ]),
    subscribe: ([name], fields) =>
      this.#world.api('POST', '/subscriptions', {
        channelId: this.#channels.get(name)?.channelId,
        ...fields,
      }),
    rule: ([name], fields) =>
      this.#world.api('POST', '/rules', { name, actions: [{ type: 'notify' }], ...fields }),

    add: (ids, fields) => this.#add(ids, fields),
    /** The agents beat at once, and from then on in turn. */
    start: async (ids, { every = '10s', ...fields }) => {
      await this.#add(ids, fields);
      await this.#beat(ids);
      const everyMs = toMs(every);
      for (const [at, id] of ids.entries())
        this.#beating.set(id, { everyMs, at: this.#world.clock.time + (everyMs * (at + 1)) / ids.length });
    },
    kill: async (ids) => ids.map((id) => this.#beating.delete(id)),
    ping: async (ids, { suffix = '' }) => {
      for (const id of ids) await this.#world.ping(`${this.#tokens.get(id)}${suffix}`);
    },
    goodbye: async (ids) => {
      await this.#commands.kill(ids, {});
      await this.#commands.ping(ids, { suffix: '/goodbye' });
    },
    edit: async (ids, fields) => {
      for (const id of ids) await this.#world.api('PATCH', `/agents/${id}`, fields);
    },
    remove: async (ids) => {
      await this.#commands.kill(ids, {});
      for (const id of ids) await this.#world.api('DELETE', `/agents/${id}`);
      for (const id of ids) this.#tokens.delete(id);
    },

    pool: async (names, fields) => {
      for (const name of names) {
        const known = (await this.#world.list('/pools')).find((pool) => pool.name === name);
        if (known) await this.#world.api('PATCH', `/pools/${known.id}`, fields);
        else await this.#world.api('POST', '/pools', { name, selector: { pool: name }, ...fields });
      }
    },
    silence: ([duration], selector) =>
      this.#world.api('POST', '/silences', {
        selector,
        reason: 'Maintenance',
        durationSeconds: toMs(duration) / SECOND,
      }),
    /** Acknowledges the incident of the agent's latest episode. */
    ack: async ([id]) => {
      const [episode] = await this.#world.list(`/episodes?agentId=${id}`);
      const { incidentId } = await this.#world.api('GET', `/episodes/${episode.id}`);
      await this.#world.api('POST', `/incidents/${incidentId}/acknowledge`);
    },

    wait: async ([duration]) => {
      for (let left = toMs(duration); left > 0; left -= TICK_MS) await this.#tick(TICK_MS);
    },
    /** Lets the time pass in one step. The living beat at its end. */
    skip: ([duration]) => this.#tick(toMs(duration)),

    /** Stops the server for that long. */
    restart: ([duration]) => this.#world.restart(toMs(duration)),

    incidents: () =>
      this.#show('/incidents', ({ title, openCount, episodeCount, acknowledgedAt, endedAt }) => {
        const state = endedAt ? 'ended' : `${openCount} of ${episodeCount} open`;
        return `${title} (${state}${acknowledgedAt ? ', acknowledged' : ''})`;
      }),
    bell: () => this.#show('/notifications', ({ title }) => title),
    pools: () =>
      this.#show(
        '/pools',
        ({ name, state, alive, effective }) => `${name} is ${state}: ${alive} of ${effective.expected}`,
      ),
    explain: async ([id]) => {
      const { pagesAt } = await this.#world.agent(id);
      const { reasons } = await this.#world.api('GET', `/agents/${id}/explanation`);
      this.#output.push(`pagesAt: ${pagesAt?.slice(11, 19) ?? 'null'}`, ...reasons);
    },
  };

  #listen(
    name: string,
    receiver: { channelId: string; accepted: Received[] },
    read: (request: Received) => string[],
  ) {
    const unread = () =>
      receiver.accepted.splice(0).flatMap((request) => {
        const [title, ...lines] = read(request);
        const time = new Date(this.#world.clock.time).toISOString().slice(11, 19);
        return [`${time} ${name}: ${title}`, ...lines.map((line) => `    ${line}`)];
      });
    this.#channels.set(name, { channelId: receiver.channelId, unread });
  }

  async #add(ids: string[], fields) {
    for (const id of ids.filter((each) => !this.#tokens.has(each)))
      this.#tokens.set(id, (await this.#world.api('POST', '/agents', { id, ...fields })).token);
  }

  #beat(ids: string[]) {
    return Promise.all(
      ids.map((id) => this.#world.replica.ingest.beat({ hash: hashSecret(this.#tokens.get(id) ?? '') })),
    );
  }

  async #tick(ms: number) {
    const world = this.#world;
    await world.pass(ms);
    const due = [...this.#beating].filter(([, { at }]) => at <= world.clock.time);
    for (const [, beat] of due)
      beat.at += beat.everyMs * (Math.floor((world.clock.time - beat.at) / beat.everyMs) + 1);
    await this.#beat(due.map(([id]) => id));
    await world.run();
    for (const { unread } of this.#channels.values()) this.#output.push(...unread());
  }

  async #show(path: string, describe: (item) => string) {
    const items = await this.#world.list(path);
    this.#output.push(...(path === '/pools' ? items : items.toReversed()).map(describe));
  }
}
