import { HOUR, SECOND } from '../../../src/support/time.js';
import type { Cluster } from './cluster.js';

const STEP_FAULTS = ['crash', 'freeze', 'error'] as const;
export type StepFault = (typeof STEP_FAULTS)[number];

/** Steps closer together than this can cancel out before any replica has seen the first. */
const CALM_BETWEEN_CLOCK_STEPS_MS = 2 * SECOND;

/** What goes wrong with replicas, the database and its clock. Each seed has its own mix. */
export class Faults {
  readonly #cluster: Cluster;
  readonly #stepFaults: StepFault[];
  readonly #rate: number;
  readonly #seen = new Map<string, number>();

  constructor(cluster: Cluster) {
    const { random } = cluster.context;
    this.#cluster = cluster;
    this.#stepFaults = cluster.context.hasFaults ? random.some(STEP_FAULTS) : [];
    this.#rate = random.pick([0.003, 0.01, 0.03]);
  }

  /** The fault, if any, at this step. The rarer a step, the likelier: a claim matters more than a poll. */
  at(step: string) {
    const { random, stormy } = this.#cluster.context;
    if (!stormy || this.#stepFaults.length === 0) return undefined;
    const times = (this.#seen.get(step) ?? 0) + 1;
    this.#seen.set(step, times);
    const weight = step === 'send' ? 8 : 1 / Math.ceil(times / 3);
    if (!random.chance(this.#rate * weight)) return undefined;
    return { kind: random.pick(this.#stepFaults), when: random.pick(['before', 'after']) };
  }

  /** Too short to be a gap, about as long as a timeout, or longer than any deadline or lease. */
  durationMs() {
    const { random } = this.#cluster.context;
    return random.between(50, random.pick([1, 4, 4, 10, 30]) * SECOND);
  }

  start() {
    const cluster = this.#cluster;
    const { context, processes } = cluster;
    const { random, clock } = context;
    const victims = () =>
      (random.chance(0.5) ? processes : [random.pick(processes)]).filter(({ ended }) => !ended);
    const lasting = (strike: (ms: number) => void) => () => {
      const ms = this.durationMs();
      strike(ms);
      return clock.sleep(ms);
    };
    const kinds = [
      lasting((ms) => {
        cluster.downUntil = clock.now() + ms;
        for (const process of victims()) process.crash();
      }),
      lasting((ms) => victims().forEach((process) => process.freeze(ms))),
      lasting((ms) => victims().forEach((process) => process.cutOff(ms))),
      () => victims().forEach((process) => context.spawn(() => process.stop())),
    ];
    for (const kind of random.some(kinds)) context.nowAndThen(20 * SECOND, kind);
    if (random.chance(0.5)) context.nowAndThen(10 * SECOND, () => this.#stepClock());
  }

  async #stepClock() {
    const { context, history } = this.#cluster;
    const { random, clock } = context;
    const ms =
      random.pick([1, -1]) * random.pick([HOUR, HOUR, random.between(1, 3000), random.between(3000, 60_000)]);
    context.note(ms > 0 ? 'clock step forwards' : 'clock step back', `${ms} ms`);
    clock.step(ms);
    history.clockStepped(ms);
    const until = history.calmMs + CALM_BETWEEN_CLOCK_STEPS_MS;
    while (history.calmMs < until) await clock.sleep(SECOND);
  }
}
