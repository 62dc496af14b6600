import type { ReplicaSettings } from '../../../src/runtime/settings.js';
import type { Keyring } from '../../../src/support/keyring.js';
import type { History } from '../checker/truth/history.js';
import type { Context } from '../context.js';
import type { SharedDatabase } from './database.js';
import { Faults } from './faults.js';
import { Process, unlessInjected } from './process.js';
import type { Receivers } from './receivers.js';

/** The replicas, each under a supervisor that starts it again. */
export class Cluster {
  readonly processes: Process[] = [];
  readonly faults: Faults;
  /** By agent key: called when a replica reads that agent's row. True makes the replica slow to act on it. */
  readonly races = new Map<number, () => boolean>();
  /** No replica starts before this. */
  downUntil = 0;
  /** Until then the database refuses heartbeats, and nothing else. */
  blindUntil = 0;

  constructor(
    readonly context: Context,
    readonly database: SharedDatabase,
    readonly keyring: Keyring,
    readonly settings: ReplicaSettings,
    readonly history: History,
    readonly receivers: Receivers,
  ) {
    this.faults = new Faults(this);
  }

  start() {
    const { context } = this;
    const size = context.hasFaults ? context.random.pick([1, 2, 2, 3]) : 1;
    for (let slot = 0; slot < size; slot++) context.spawn(() => this.#supervise(slot));
    if (context.hasFaults) this.faults.start();
  }

  /** Mostly short, so that one replica often overtakes another. */
  latencyMs() {
    return Math.floor(this.context.random.fraction() ** 3 * this.context.latencyMs);
  }

  async #supervise(slot: number) {
    const { context } = this;
    const { clock, random } = context;
    for (let life = 1; ; life++) {
      const process = new Process(`replica-${slot}.${life}`, this);
      this.processes[slot] = process;
      // A container comes back under another address, and so cannot tell that its old self is dead.
      const address = random.chance(0.5) ? `host-${slot}` : process.name;
      const exit = process.exit();
      context.spawn(() => this.#boot(process, address));
      await exit;
      if (context.hasFaults) await clock.sleep(this.faults.durationMs());
      while (clock.now() < this.downUntil)
        await clock.sleep(this.downUntil - clock.now() + random.between(0, 500));
    }
  }

  async #boot(process: Process, address: string) {
    try {
      await process.replica.prepare();
      process.listening = !process.ended;
      await process.replica.join(address);
      if (process.ended) return;
      process.replica.startLoops();
      process.watching = true;
      this.context.note('start', process.name);
      this.history.disturb(0);
    } catch (error) {
      unlessInjected(error);
      process.end();
    }
  }
}
