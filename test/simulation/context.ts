import crypto from 'node:crypto';
import { syncBuiltinESMExports } from 'node:module';
import timers from 'node:timers/promises';
import { chooseFeatures, type Feature } from './features.js';
import { Random } from './random.js';
import { Scheduler } from './scheduler.js';

export interface Tracing {
  print?: (line: string) => void;
  /** Print every statement too. */
  sql?: boolean;
}

type Rule = 'no missed page' | 'one page' | 'no false page' | 'one message' | 'closes what it opens';

export interface Violation {
  rule: Rule | 'governed rules' | 'audit' | 'no crash';
  detail: string;
}

/** What all parts of one run share. */
export class Context {
  readonly clock = new Scheduler();
  readonly random: Random;
  readonly features: ReadonlySet<Feature>;
  /** How often each kind of thing happened, which shows what a set of seeds has covered. */
  readonly counts = new Map<string, number>();
  violation: Violation | undefined;
  /** Faults, deaths and edits happen only while this holds. */
  stormy = true;

  constructor(
    seed: number,
    readonly tracing: Tracing,
  ) {
    this.random = new Random(seed);
    this.features = chooseFeatures(this.random);
  }

  note(kind: string, detail = '') {
    this.counts.set(kind, (this.counts.get(kind) ?? 0) + 1);
    this.tracing.print?.(`${(this.clock.now() / 1000).toFixed(3).padStart(8)}  ${kind}  ${detail}`);
  }

  fail(rule: Violation['rule'], detail: string) {
    this.note('VIOLATION', `${rule}: ${detail}`);
    this.violation ??= { rule, detail };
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
