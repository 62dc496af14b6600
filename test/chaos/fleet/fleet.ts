import { Agent } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { ADMIN_TOKEN, bearer, call, P } from '../../helpers/http.js';
import type { Cluster } from '../cluster.js';
import { anyOf, sleepUpTo, until } from '../waiting.js';
import { httpLink, type Link, socketLink } from './links.js';

/** Times are by this machine's clock, which is the database's too. */
export interface Span {
  from: number;
  to: number;
}

/** From the sending of the last acknowledged heartbeat to the return. */
export interface Death extends Span {
  agentId: string;
  diedAt: number;
}

/** A dead agent returns when this resolves. */
export type Fate = (death: Death) => Promise<void>;

interface Member {
  id: string;
  path: string;
  link: Link;
  /** Set while it is to be dead. */
  fate?: Fate;
}

const TICK_MS = 50;
const STALL_MS = 200;
const RACER_TIMEOUT_MS = 300;
const RETRY_MS = 250;

export function isRacer(agentId: string) {
  return agentId.startsWith('racer-');
}

/** The agents, and the record of what they really did. */
export class Fleet {
  /** By agent: each heartbeat that was acknowledged, from its sending to the answer. */
  readonly acknowledged = new Map<string, Span[]>();
  readonly deaths: Death[] = [];
  /** When this process got no time to run, and so every agent really was silent. */
  readonly stalls: Span[] = [];
  /** The agents that a pool or a parent pages for. */
  readonly held = new Set<string>();
  readonly badAnswers = new Set<string>();
  readonly #cluster: Cluster;
  readonly #urls: string[];
  readonly #intervalMs: number;
  readonly #members = new Map<string, Member>();
  /** The agents that may be picked to die at random. */
  readonly #mortals = new Set<string>();
  readonly #connections = new Agent({ keepAlive: true });
  readonly #ticker: NodeJS.Timeout;
  #stopped = false;

  constructor(cluster: Cluster, intervalMs: number) {
    this.#cluster = cluster;
    this.#urls = cluster.replicas.map(({ url }) => url);
    this.#intervalMs = intervalMs;
    let tickedAt = Date.now();
    this.#ticker = setInterval(() => {
      const now = Date.now();
      if (now - tickedAt > STALL_MS) this.stalls.push({ from: tickedAt, to: now });
      tickedAt = now;
    }, TICK_MS);
  }

  /** A tenth are on sockets, a tenth ping with a token, and the rest with an enrolment key. */
  async start(size: number) {
    const { key } = await this.#cluster.create('/enrolment-keys', { name: 'fleet' });
    for (let index = 0; index < size; index++) {
      const id = `agent-${index}`;
      const token = index % 5 === 0 && (await this.#cluster.create('/agents', { id })).token;
      const path = token ? `/ping/${token}` : `/ping/${key}/${id}?create=1`;
      this.#launch({ id, path, link: index % 10 === 0 ? socketLink(token) : this.linkTo(path) });
      this.#mortals.add(id);
    }
  }

  /** Adds an agent that dies only when it is named. */
  async add(id: string, fields: object, { isHeld }: { isHeld: boolean }) {
    const path = `/ping/${(await this.#cluster.create('/agents', { id, ...fields })).token}`;
    if (isHeld) this.held.add(id);
    this.#launch({ id, path, link: this.linkTo(path) });
  }

  linkTo(path: string) {
    return httpLink(path, this.#connections);
  }

  /** Sends a job's signal to one replica after another, until it is acknowledged. */
  async report(path: string, patienceMs: number) {
    for (let route = this.#urls.indexOf(anyOf(this.#urls)); !this.#stopped; route++) {
      const status = await this.linkTo(path).beat(this.#urls[route % this.#urls.length], patienceMs);
      if (status === 200) return;
      if (status !== 0 && status !== 503) this.badAnswers.add(`a signal was answered with ${status}`);
      await sleep(RETRY_MS);
    }
  }

  /** Sends one more heartbeat of that agent, and gives the answer however long it takes. */
  lastGasp(id: string, url: string) {
    return this.linkTo(this.#member(id).path).beat(url, 0);
  }

  /** A sleep that does not keep this process running once the run is over. */
  rest(ms: number) {
    return sleep(Math.max(0, ms), undefined, { ref: false });
  }

  allHeardSince(time: number, ids = [...this.#members.keys()]) {
    return until('every agent has had a heartbeat acknowledged', () =>
      ids.every((id) => (this.acknowledged.get(id)?.at(-1)?.from ?? -1) >= time),
    );
  }

  /** Has some living agent die at its next heartbeat or retry. */
  killOne(fate: Fate) {
    this.kill(anyOf([...this.#mortals]), fate);
  }

  kill(id: string, fate: Fate) {
    this.#member(id).fate ??= fate;
  }

  /** Picks living agents, which from now on die only when they are named. */
  setAside(count: number) {
    const ids = [...this.#mortals].filter((id) => !this.#member(id).fate).slice(0, count);
    for (const id of ids) this.#mortals.delete(id);
    return ids;
  }

  get isStopped() {
    return this.#stopped;
  }

  get isAnyoneDead() {
    return [...this.#members.values()].some(({ fate }) => fate);
  }

  /**
   * Agents that beat on every replica at once, just before or after their deadline, while they are
   * deleted and enrolled again. They are gone when it resolves.
   */
  async race(count: number, isOver: () => boolean) {
    const thresholds = { timeoutSeconds: RACER_TIMEOUT_MS / 1000, graceSeconds: 0 };
    const { key } = await this.#cluster.create('/enrolment-keys', { name: 'racers', ...thresholds });
    const remove = async (id: string) => {
      const { status } = await call(
        'DELETE',
        `${anyOf(this.#urls)}${P}/agents/${id}`,
        undefined,
        bearer(ADMIN_TOKEN),
      );
      if (status !== 204 && status !== 404) this.badAnswers.add(`a delete was answered with ${status}`);
    };
    const run = async (id: string) => {
      const racer = { id, link: this.linkTo(`/ping/${key}/${id}?create=1`) };
      while (!isOver() && !this.#stopped) {
        const beats = this.#urls.map(async (url) => {
          // A heartbeat that loses to a delete gets 404.
          const status = await this.#beat(racer, url, 0);
          if (![200, 201, 404, 503].includes(status))
            this.badAnswers.add(`a racing heartbeat was answered with ${status}`);
        });
        await Promise.all([...beats, Math.random() < 0.1 && remove(id)]);
        await sleep(RACER_TIMEOUT_MS * (0.7 + Math.random()));
      }
      await remove(id);
    };
    await Promise.all(Array.from({ length: count }, (_value, index) => run(`racer-${index}`)));
  }

  stop() {
    this.#stopped = true;
    clearInterval(this.#ticker);
    for (const { link } of this.#members.values()) link.close();
    this.#connections.destroy();
  }

  #member(id: string) {
    const member = this.#members.get(id);
    if (!member) throw new Error(`There is no agent ${id}.`);
    return member;
  }

  #launch(member: Member) {
    this.#members.set(member.id, member);
    void this.#live(member, this.#members.size);
  }

  async #beat({ id, link }: Pick<Member, 'id' | 'link'>, url: string, patienceMs: number) {
    const from = Date.now();
    const status = await link.beat(url, patienceMs);
    if (status === 200 || status === 201) {
      if (!this.acknowledged.has(id)) this.acknowledged.set(id, []);
      this.acknowledged.get(id)?.push({ from, to: Date.now() });
    }
    return status;
  }

  /** As the SDK does: it stays with a replica that answers, else tries the next, and backs off after trying all. */
  async #live(member: Member, route: number) {
    const intervalMs = this.#intervalMs;
    const routes = this.#urls.length;
    let failures = 0;
    let mayDie = false;
    await sleepUpTo(intervalMs);
    while (!this.#stopped) {
      if (member.fate && mayDie) {
        await this.#die(member, member.fate);
        // A second death counts as one only after a heartbeat has ended the first.
        mayDie = false;
        continue;
      }
      const laps = Math.floor(failures / routes);
      const status = await this.#beat(
        member,
        this.#urls[route % routes],
        laps === 0 ? intervalMs / 2 : intervalMs,
      );
      if (status === 200 || status === 201) {
        failures = 0;
        mayDie = true;
        await sleep(intervalMs);
      } else {
        if (status !== 0 && status !== 503) this.badAnswers.add(`a heartbeat was answered with ${status}`);
        route++;
        await sleepUpTo(++failures % routes === 0 ? Math.min(500 * 2 ** laps, intervalMs) : 50);
      }
    }
  }

  async #die(member: Member, fate: Fate) {
    member.link.close();
    const from = this.acknowledged.get(member.id)?.at(-1)?.from ?? 0;
    const death = { agentId: member.id, from, diedAt: Date.now(), to: Infinity };
    this.deaths.push(death);
    await fate(death);
    death.to = Date.now();
    member.fate = undefined;
  }
}
