import crypto from 'node:crypto';
import { syncBuiltinESMExports } from 'node:module';
import timers from 'node:timers/promises';
import { Random } from './random.js';
import { Scheduler } from './scheduler.js';

export interface RunOptions {
  /** Play on after a violation, to find those of other rules. */
  keepGoing?: boolean;
  print?: (line: string) => void;
  /** Print every statement too. */
  sql?: boolean;
}

/** The eight rules of paging, and what else must hold. */
export const RULES = {
  'rule 1': 'told or explained',
  'rule 2': "a hold's reason is true now",
  'rule 3': 'every sentence is true',
  'rule 4': 'one cause is one incident',
  'rule 5': 'quiet covers what the person saw',
  'rule 6': 'live news goes first',
  'rule 7': 'everything opened is closed',
  'rule 8': 'blindness is local, bounded and loud',
  'one page': 'an outage is recorded and announced once',
  'no false page': 'nobody is paged without cause',
  'governed rules': 'automation keeps to its limits',
  audit: 'the log is whole',
  'no crash': 'no error is unexpected',
};
export type Rule = keyof typeof RULES;

export interface Violation {
  rule: Rule;
  detail: string;
}

/** Trouble that outlasts the storm, with its share of the seeds. It makes a run several times as long. */
const ORDEALS = { restart: 0.04, blindness: 0.025, 'dead receiver': 0.005 };

function someOrdeal(random: Random) {
  return (['restart', 'blindness', 'dead receiver'] as const).find((name) => random.chance(ORDEALS[name]));
}

/** What all parts of one run share. */
export class Context {
  readonly clock = new Scheduler();
  readonly random: Random;
  /** Replicas, the database and the clock fail too. That costs time and blurs what is owed, so most seeds are spared. */
  readonly hasFaults: boolean;
  readonly ordeal: keyof typeof ORDEALS | undefined;
  /** There may be times when nobody watches. */
  readonly isRough: boolean;
  /** How late the replicas' polls come, as on a busy host. Polls are most of a run's cost, so mostly they are late. */
  readonly pollsLateMs: number;
  /** The longest that a replica takes to reach the database. */
  readonly latencyMs: number;
  /** How often each kind of thing happened, which shows what a set of seeds has covered. */
  readonly counts = new Map<string, number>();
  /** The first of each rule. */
  readonly violations: Violation[] = [];
  /** Faults, deaths and edits happen only while this holds. */
  stormy = true;

  constructor(
    seed: number,
    readonly options: RunOptions,
  ) {
    this.random = new Random(seed);
    this.hasFaults = this.random.chance(0.15);
    this.ordeal = this.hasFaults ? undefined : someOrdeal(this.random);
    this.isRough = this.hasFaults || this.ordeal === 'restart' || this.ordeal === 'blindness';
    this.pollsLateMs = this.isRough || this.random.chance(0.1) ? 0 : 1000;
    this.latencyMs = this.random.pick(this.hasFaults ? [2, 40, 200] : [0, 0, 20]);
  }

  note(kind: string, detail = '') {
    this.counts.set(kind, (this.counts.get(kind) ?? 0) + 1);
    this.options.print?.(`${(this.clock.now() / 1000).toFixed(3).padStart(8)}  ${kind}  ${detail}`);
  }

  fail(rule: Rule, detail: string) {
    if (this.violations.some((violation) => violation.rule === rule)) return;
    this.note('VIOLATION', `${rule}: ${detail}`);
    this.violations.push({ rule, detail });
  }

  /** Starts work that nobody waits for. */
  spawn(work: () => Promise<unknown>) {
    work().catch((error: Error) => this.fail('no crash', error.stack ?? error.message));
  }

  /** Repeats the action at random moments, for as long as the storm lasts. */
  nowAndThen(meanMs: number, action: () => unknown) {
    this.spawn(async () => {
      for (;;) {
        await this.clock.sleep(this.random.between(0, 2 * meanMs));
        if (!this.stormy) return;
        await action();
      }
    });
  }

  /** Puts Node's own randomness, pauses and stopwatch under the seed, until the returned function is called. */
  takeOverNode() {
    const { randomBytes, randomInt } = crypto;
    const { setImmediate, setTimeout } = timers;
    Object.assign(crypto, {
      randomBytes: (count: number) => this.random.bytes(count),
      randomInt: (limit: number) => this.random.between(0, limit - 1),
    });
    Object.assign(timers, {
      setImmediate: () => this.clock.sleep(0),
      setTimeout: (ms: number) => this.clock.sleep(ms),
    });
    performance.now = () => this.clock.now();
    syncBuiltinESMExports();
    return () => {
      Reflect.deleteProperty(performance, 'now');
      Object.assign(crypto, { randomBytes, randomInt });
      Object.assign(timers, { setImmediate, setTimeout });
      syncBuiltinESMExports();
    };
  }
}
