import { deleteAgents, saveAgents } from '../../../src/agents/commands.js';
import type { NewAgent } from '../../../src/agents/fields.js';
import { SECOND, toMs } from '../../../src/support/time.js';
import { AgentRecord } from '../checker/truth/agents.js';
import { hasLabels, type Labels } from '../checker/truth/subject.js';
import { Agent } from './agent.js';
import { someLabels, TEAMS, ZONES } from './labels.js';
import { addAgent, type Operator } from './operator.js';

type Fields = Omit<NewAgent, 'parent'> & { labels: Labels };

/** The agents: a gateway with its children, the members of two pools and some loners; and how an operator edits them. */
export class Fleet {
  readonly #operator: Operator;
  readonly #fields = new Map<Agent, Fields>();

  #workers = 0;

  constructor(operator: Operator) {
    this.#operator = operator;
  }

  /** Those that are registered, and have these labels. */
  agents(labels: Labels = {}) {
    return [...this.#fields.keys()].filter(
      ({ record }) => !record.removed && hasLabels(record.labels.current, labels),
    );
  }

  async start() {
    const operator = this.#operator;
    const { random } = operator.cluster.context;
    const site = random.pick(ZONES);
    const gateway = await this.add({ id: 'gateway-1', labels: random.chance(0.5) ? {} : { zone: site } });
    const childLabels = () => ({ zone: site, team: random.pick(TEAMS) });
    const first = await this.add({ id: 'child-1', labels: childLabels() }, gateway);
    await this.add(
      { id: 'child-2', labels: childLabels(), ...this.#quirks() },
      random.chance(0.25) ? first : gateway,
    );
    const team = random.pick(TEAMS);
    for (let count = random.between(3, 4); count > 0; count--)
      await this.addWorker({ pool: 'web', zone: random.pick(ZONES), team });
    for (const id of ['db-1', 'db-2'])
      await this.add(
        { id, labels: { pool: 'db', ...someLabels(random) } },
        random.chance(0.15) ? gateway : undefined,
      );
    const loners = random.chance(0.04) ? 11 : random.between(1, 2);
    for (let number = 1; number <= loners; number++) {
      const fields =
        loners > 2
          ? { labels: { ...someLabels(random), zone: 'b' } }
          : { labels: someLabels(random), ...this.#quirks() };
      await this.add({ id: `lone-${number}`, ...fields });
    }
    const edits = [
      (agent: Agent) => this.#setThresholds(agent),
      (agent: Agent) => this.#relabel(agent),
      (agent: Agent) => this.#relabel(agent),
      (agent: Agent) => this.#reparent(agent, gateway),
      (agent: Agent) => this.#replace(agent),
    ];
    for (const edit of edits) operator.perhaps(0.15, () => edit(this.#someAgent()), 10 * SECOND);
  }

  addWorker(labels: Labels) {
    return this.add({ id: `web-${++this.#workers}`, labels, ephemeral: true });
  }

  async add(fields: Fields, parent?: Agent) {
    const { cluster, checker } = this.#operator;
    const { context, history, settings } = cluster;
    const { random, clock } = context;
    const name = fields.name ?? fields.id;
    const agent = await this.#operator.run(async (tx) => {
      const above = parent?.record.removed ? undefined : parent;
      const { key, hash } = await addAgent(tx, { ...fields, parent: above && this.#idOf(above) });
      const record = Object.assign(new AgentRecord(history, key, name, fields.labels, above?.record), {
        ...this.#inForce(fields),
        stableMs: toMs(fields.stableSeconds ?? null) ?? undefined,
        firstContactMs: toMs(fields.firstContactSeconds ?? null) ?? undefined,
        retentionMs: fields.ephemeral ? settings.ephemeralRetentionMs : undefined,
      });
      checker.world.add(record, key);
      const added = new Agent(cluster, record, hash);
      this.#fields.set(added, fields);
      return added;
    });
    context.note('agent added', JSON.stringify({ ...fields, parent: parent?.record.name }));
    // Agents that beat in step share their statements, which keeps a run cheap. Some never beat at all.
    if (!fields.firstContactSeconds || random.chance(0.5))
      clock.after(random.pick([300, 300, 300, 1100]), () => agent.start());
    return agent;
  }

  #idOf(agent: Agent) {
    return this.#fields.get(agent)?.id ?? '';
  }

  /** An edit matters most in the middle of an outage. */
  #someAgent() {
    const { random } = this.#operator.cluster.context;
    const down = this.agents().filter(({ record }) => record.episode);
    return random.pick(down.length > 0 && random.chance(0.8) ? down : this.agents());
  }

  #quirks() {
    const { random } = this.#operator.cluster.context;
    return {
      ...(random.chance(0.3) && this.#thresholds()),
      ...(random.chance(0.3) && { stableSeconds: random.pick([4, 12]) }),
      ...(random.chance(0.1) && { firstContactSeconds: random.pick([2, 8]) }),
    };
  }

  #thresholds() {
    const { random } = this.#operator.cluster.context;
    return { timeoutSeconds: random.pick([null, 6, 9]), graceSeconds: random.pick([null, 0, 2.5]) };
  }

  #inForce({ timeoutSeconds = null, graceSeconds = null }: Partial<Fields>) {
    const { defaults } = this.#operator.cluster.settings;
    return {
      timeoutMs: toMs(timeoutSeconds) ?? defaults.timeoutMs,
      graceMs: toMs(graceSeconds) ?? defaults.graceMs,
    };
  }

  #edit(agent: Agent, changes: Partial<NewAgent>, record: () => void, parent?: Agent) {
    return this.#operator.run(async (tx) => {
      // Either may have been removed while this waited for the database.
      if (agent.record.removed || parent?.record.removed) return;
      await saveAgents(tx, { update: [{ ...changes, id: this.#idOf(agent) }] });
      record();
      this.#operator.cluster.context.note('agent edited', `${agent.record.name} ${JSON.stringify(changes)}`);
    });
  }

  #setThresholds(agent: Agent) {
    const changes = this.#thresholds();
    return this.#edit(agent, changes, () =>
      Object.assign(agent.record, this.#inForce(changes), { editedAt: agent.record.history.now }),
    );
  }

  #relabel(agent: Agent) {
    const { random } = this.#operator.cluster.context;
    const labels = { ...(random.chance(0.6) && agent.record.labels.current), ...someLabels(random) };
    return this.#edit(agent, { labels }, () => agent.record.labels.set(labels));
  }

  async #reparent(agent: Agent, gateway: Agent) {
    if (agent === gateway) return;
    const parent = agent.record.parent.current || gateway.record.removed ? undefined : gateway;
    await this.#edit(
      agent,
      { parent: parent ? this.#idOf(parent) : null },
      () => agent.record.parent.set(parent?.record),
      parent,
    );
  }

  /** Removes it, and perhaps adds another under its id. */
  async #replace(agent: Agent) {
    const { context, processes } = this.#operator.cluster;
    const { random, clock } = context;
    const { record } = agent;
    const fields = this.#fields.get(agent);
    await this.#operator.run(async (tx) => {
      // The sweep may have removed an ephemeral agent first.
      if (!record.removed) await deleteAgents(tx, [this.#idOf(agent)]);
      record.removed = true;
      for (const child of this.agents())
        if (child.record.parent.current === record) child.record.parent.set(undefined);
    });
    context.note('agent removed', record.name);
    if (record.running) agent.die();
    // The API tells its replica; the library cannot.
    if (random.chance(0.5))
      random.pick(processes).replica.detection.db.events.emit('agentsReturned', [record.key]);
    await clock.sleep(random.pick([0, 3 * SECOND]));
    if (fields && random.chance(0.6)) await this.add({ ...fields, name: `${fields.id}-v2` });
  }
}
