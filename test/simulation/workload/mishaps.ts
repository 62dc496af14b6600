import { SECOND } from '../../../src/support/time.js';
import type { Cause, Labels } from '../checker/truth/subject.js';
import type { Agent } from './agent.js';
import type { Fleet } from './fleet.js';
import { ZONES } from './labels.js';
import type { Operator } from './operator.js';

const FATES = ['race', 'close call', 'blip', 'outage', 'outage', 'outage', 'for good', 'for good'] as const;
type Fate = (typeof FATES)[number];

/** How agents die and return: alone, by zone, behind their gateway, and in the churn of a pool. */
export class Mishaps {
  readonly #operator: Operator;
  readonly #fleet: Fleet;

  constructor(operator: Operator, fleet: Fleet) {
    this.#operator = operator;
    this.#fleet = fleet;
  }

  start() {
    const { context } = this.#operator.cluster;
    const { random, clock } = context;
    const fleet = this.#fleet;
    const kinds = [
      () => this.#lose({ zone: random.pick(ZONES) }),
      () => this.#lose({ zone: 'b' }),
      () => this.#loseGateway(),
      () => this.#churn(),
      () => this.#kill(random.some(fleet.agents({ pool: 'db' }))),
      () => this.#kill([random.pick(fleet.agents())]),
      () => this.#kill(fleet.agents().filter(({ record }) => record.name.startsWith('lone'))),
    ];
    // The first comes early, so that edits and silences meet an open incident.
    for (let count = random.pick([1, 2, 2, 3, 4]), latestMs = 7000; count > 0; count--, latestMs = 18_000) {
      const mishap = random.pick(kinds);
      clock.after(random.between(4500, latestMs), () => context.spawn(async () => mishap()));
    }
  }

  #lose(labels: Labels) {
    this.#operator.cluster.context.note('zone lost', labels.zone);
    this.#kill(this.#fleet.agents(labels), undefined, labels);
  }

  /** A child may die with it, or live on and die later of something else. */
  #loseGateway() {
    const { random, clock } = this.#operator.cluster.context;
    const family = this.#fleet
      .agents()
      .filter(({ record }) => record.parent.current || record.name.startsWith('gateway'));
    const survivor = family.length > 1 && random.chance(0.4) ? family.at(-1) : undefined;
    this.#kill(
      family.filter((agent) => agent !== survivor),
      survivor && 'for good',
    );
    if (survivor) clock.after(random.between(0, 14 * SECOND), () => this.#kill([survivor]));
  }

  /** Workers stop for good, with or without a goodbye, and may be replaced. */
  async #churn() {
    const { context } = this.#operator.cluster;
    const { random, clock } = context;
    const workers = this.#fleet
      .agents({ pool: 'web' })
      .filter(({ record }) => record.running && random.chance(0.7));
    const isOrderly = random.chance(0.3);
    this.#kill(workers, 'for good');
    if (isOrderly) for (const worker of workers) context.spawn(() => worker.sayGoodbye());
    if (random.chance(0.4)) return;
    await clock.sleep(random.pick([0, random.between(0, 14 * SECOND)]));
    for (const { record } of workers) await this.#fleet.addWorker(record.labels.current);
    context.note('workers replaced');
  }

  #kill(agents: Agent[], chosen?: Fate, labels?: Labels) {
    const { context } = this.#operator.cluster;
    const { random, clock } = context;
    const fate = chosen ?? random.pick(FATES);
    const cause: Cause = { at: clock.now(), labels };
    const extraMs = random.between(0, fate === 'outage' ? 10 * SECOND : 150);
    const raggedMs = random.between(0, 8 * SECOND);
    const hasStragglers = fate === 'outage' && random.chance(0.4);
    for (const agent of agents.filter(({ record }) => record.running)) {
      agent.die(cause);
      if (agents.length === 1 && random.chance(0.2)) context.spawn(() => agent.sayGoodbye());
      const { timeoutMs, graceMs, lastSentAt } = agent.record;
      const untilDeadline = lastSentAt + timeoutMs + graceMs - clock.now();
      if (fate === 'race') clock.after(untilDeadline, () => this.#race(agent));
      else if (fate === 'blip') clock.after(random.between(0, untilDeadline), () => agent.start());
      else if (fate !== 'for good' && !(hasStragglers && random.chance(0.3)))
        clock.after(untilDeadline + extraMs + (hasStragglers ? random.pick([0, raggedMs]) : 0), () =>
          this.#bringBack(agent),
        );
    }
  }

  /** One with a stable period often dies again at once. */
  #bringBack(agent: Agent) {
    const { random, clock, stormy } = this.#operator.cluster.context;
    agent.start();
    if (stormy && agent.record.stableMs && random.chance(0.6))
      clock.after(random.between(300, 1000), () => this.#kill([agent]));
  }

  /** Brings the agent back just as a replica finds it overdue: between selection and claim. */
  #race(agent: Agent) {
    const { races, context } = this.#operator.cluster;
    const { record } = agent;
    races.set(record.key, () => {
      if (record.running) return true;
      context.note('agent races a claim', record.name);
      agent.start();
      context.clock.after(200, () => races.delete(record.key));
      return true;
    });
  }
}
