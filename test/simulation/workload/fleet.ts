import { sql } from 'kysely';
import { saveAgents } from '../../../src/agents/commands.js';
import { deleteAgentRows } from '../../../src/agents/store.js';
import type { Database } from '../../../src/db/database.js';
import { SECOND, toMs } from '../../../src/support/time.js';
import type { Cluster } from '../cluster/cluster.js';
import type { Feature } from '../features.js';
import { AgentRecord } from '../model/agents.js';
import type { Labels, Outages } from '../model/outages.js';
import type { Random } from '../random.js';
import { Agent } from './agent.js';
import { addAgent, operate } from './operator.js';

const ZONES = ['a', 'b'];

export function someSelector(random: Random): Labels {
  return random.chance(0.6) ? {} : { zone: random.pick(ZONES) };
}

/** The agents: how they die and return, and how an operator edits them. */
export class Fleet {
  readonly #cluster: Cluster;
  readonly #db: Database;
  readonly #outages: Outages;
  readonly #agents: Agent[] = [];
  /** Like one rack: the agents have the same thresholds, and die together. */
  readonly #isUniform: boolean;

  /** The operator's own connection never fails, so the model knows which edits were made. */
  constructor(cluster: Cluster, db: Database, outages: Outages) {
    this.#cluster = cluster;
    this.#db = db;
    this.#outages = outages;
    this.#isUniform = cluster.context.features.has('storm') || cluster.context.random.chance(0.3);
  }

  async start() {
    const { context } = this.#cluster;
    const { random, features } = context;
    const size = features.has('storm') ? random.between(10, 13) : random.between(3, 6);
    for (let slot = 0; slot < size; slot++) await this.#add(slot);
    if (features.has('storm'))
      context.nowAndThen(12 * SECOND, () => this.#kill(this.#agents.filter(() => random.chance(0.95))));
    else if (this.#isUniform) context.nowAndThen(6 * SECOND, () => this.#kill(this.#agents));
    else context.nowAndThen(2 * SECOND, () => this.#kill([random.pick(this.#agents)]));
    const edits = [
      (slot: number) => this.#edit(slot, this.#thresholds()),
      (slot: number) => this.#edit(slot, { labels: { zone: random.pick(ZONES) } }),
      (slot: number) => this.#replace(slot),
    ];
    for (const edit of random.some(edits))
      context.nowAndThen(8 * SECOND, () => edit(random.between(0, size - 1)));
  }

  #kill(agents: Agent[]) {
    const { context } = this.#cluster;
    const { random, clock, features } = context;
    const fate = random.pick(['race', 'close call', 'blip', 'outage', 'outage', 'for good'] as const);
    const extraMs = random.between(0, fate === 'outage' ? 12 * SECOND : 150);
    const raggedMs = features.has('storm') || features.has('parents') ? random.between(0, 10 * SECOND) : 0;
    for (const agent of agents.filter(({ record }) => record.running)) {
      agent.die();
      if (features.has('goodbyes') && random.chance(0.4)) context.spawn(() => agent.sayGoodbye());
      const { timeoutMs, graceMs, lastSentAt } = agent.record;
      const untilDeadline = lastSentAt + timeoutMs + graceMs - clock.now();
      if (fate === 'race') clock.after(untilDeadline, () => this.#race(agent));
      else if (fate === 'blip') clock.after(random.between(0, untilDeadline), () => agent.start());
      else if (fate !== 'for good')
        clock.after(untilDeadline + extraMs + random.pick([0, raggedMs]), () => this.#bringBack(agent));
    }
  }

  /** One with a stable period often dies again at once. */
  #bringBack(agent: Agent) {
    const { random, clock } = this.#cluster.context;
    agent.start();
    if (agent.record.stableMs && random.chance(0.5))
      clock.after(random.between(300, 1000), () => this.#kill([agent]));
  }

  /** Brings the agent back just as a replica finds it overdue: between selection and claim. */
  #race(agent: Agent) {
    const { races, context } = this.#cluster;
    const { record } = agent;
    races.set(record.key, () => {
      if (record.running) return true;
      context.note('agent races a claim', record.id);
      agent.start();
      context.clock.after(200, () => races.delete(record.key));
      return true;
    });
  }

  #thresholds() {
    const { random } = this.#cluster.context;
    if (this.#isUniform) return { timeoutSeconds: null, graceSeconds: null };
    return { timeoutSeconds: random.pick([null, 6, 9]), graceSeconds: random.pick([null, 0, 2.5]) };
  }

  #inForce({ timeoutSeconds, graceSeconds }: { timeoutSeconds: number | null; graceSeconds: number | null }) {
    const { defaults } = this.#cluster.settings;
    return {
      timeoutMs: toMs(timeoutSeconds) ?? defaults.timeoutMs,
      graceMs: toMs(graceSeconds) ?? defaults.graceMs,
    };
  }

  /** What the seed's features add to an agent. A parent has a lower slot, so there are no cycles. */
  #extras(slot: number) {
    const { random, features } = this.#cluster.context;
    const has = (feature: Feature) => features.has(feature) && random.chance(0.6);
    return {
      ephemeral: has('goodbyes'),
      stableSeconds: has('stable period') ? random.pick([4, 15]) : undefined,
      firstContactSeconds: has('first contact') ? random.pick([2, 8]) : undefined,
      parent: slot > 0 && has('parents') ? this.#agents[random.between(0, slot - 1)].record : undefined,
    };
  }

  async #add(slot: number) {
    const { context, history, settings } = this.#cluster;
    const { random, clock, features } = context;
    const zone = features.has('storm') && random.chance(0.9) ? 'b' : random.pick(ZONES);
    const { parent, ...extras } = this.#extras(slot);
    const fields = { id: `agent-${slot}`, labels: { zone }, ...this.#thresholds(), ...extras };
    const agent = await operate(this.#db, async (tx) => {
      const present = parent?.removed ? undefined : parent;
      const { key, hash } = await addAgent(tx, { ...fields, parent: present?.id });
      const record = Object.assign(new AgentRecord(history, key, fields.id, fields.labels), {
        ...this.#inForce(fields),
        parent: present,
        stableMs: toMs(extras.stableSeconds) ?? undefined,
        firstContactMs: toMs(extras.firstContactSeconds) ?? undefined,
        retentionMs: extras.ephemeral ? settings.ephemeralRetentionMs : undefined,
      });
      this.#outages.subjects.set(key, record);
      return new Agent(this.#cluster, record, hash);
    });
    context.note('agent added', JSON.stringify({ ...fields, parent: parent?.id }));
    this.#agents[slot] = agent;
    // Some never beat at all.
    const inStep = this.#isUniform && !features.has('storm');
    if (random.chance(0.9)) clock.after(inStep ? 500 : random.between(0, 3000), () => agent.start());
  }

  async #edit(
    slot: number,
    changes:
      | { labels: Record<string, string> }
      | { timeoutSeconds: number | null; graceSeconds: number | null },
  ) {
    const { record } = this.#agents[slot];
    await operate(this.#db, async (tx) => {
      if (record.removed) return;
      await saveAgents(tx, { update: [{ ...changes, id: record.id }] });
      Object.assign(record, 'labels' in changes ? changes : this.#inForce(changes));
      record.editedAt = this.#cluster.history.now;
      this.#cluster.context.note('agent edited', `${record.id} ${JSON.stringify(changes)}`);
    });
  }

  async #replace(slot: number) {
    const { context, processes } = this.#cluster;
    const agent = this.#agents[slot];
    const { record } = agent;
    await operate(this.#db, async (tx) => {
      // The sweep may have removed an ephemeral agent first.
      await deleteAgentRows(tx, sql`key = ${record.key}`);
      record.removed = true;
    });
    context.note('agent removed', record.id);
    if (record.running) agent.die();
    // The API tells its replica; the library cannot.
    if (context.random.chance(0.5))
      context.random.pick(processes).replica.detection.db.events.emit('agentsReturned', [record.key]);
    await context.clock.sleep(context.random.pick([0, 3 * SECOND]));
    await this.#add(slot);
  }
}
