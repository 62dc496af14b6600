import { fork } from 'node:child_process';
import { once } from 'node:events';
import { RULES, type Rule, type RunOptions } from './context.js';
import { simulate } from './run.js';

/** Nearly all that a run allocates dies young, so a large nursery saves most collections. */
const V8_FLAGS = ['--min-semi-space-size=32', '--max-semi-space-size=32'];

/** What a set of seeds came to. */
export interface Tally {
  /** How often each kind of thing happened. */
  counts: Record<string, number>;
  /** How many seeds broke each rule. */
  broken: Record<string, number>;
  failed: number;
  simulatedMs: number;
  cpuMs: number;
}

/** Runs the seeds in this process, and prints each violation as it is found. */
export async function runSeeds(seeds: number[], options: RunOptions, rules?: Rule[]) {
  const tally: Tally = { counts: {}, broken: {}, failed: 0, simulatedMs: 0, cpuMs: 0 };
  const before = process.cpuUsage();
  for (const seed of seeds) {
    const run = await simulate(seed, options);
    const violations = run.violations.filter(({ rule }) => rules?.includes(rule) ?? true);
    tally.simulatedMs += run.simulatedMs;
    add(tally.counts, Object.fromEntries(run.counts));
    for (const { rule, detail } of violations) {
      add(tally.broken, { [rule]: 1 });
      console.log(`Seed ${seed} breaks ${rule} (${RULES[rule]}): ${detail}`);
    }
    if (violations.length > 0) tally.failed++;
  }
  const { user, system } = process.cpuUsage(before);
  tally.cpuMs = (user + system) / 1000;
  return tally;
}

/** Runs this command again in several processes, each with its share of the seeds. */
export async function runJobs(jobs: number): Promise<Tally> {
  const tallies = await Promise.all(
    Array.from({ length: jobs }, async (_value, job): Promise<Tally> => {
      const child = fork(process.argv[1], [...process.argv.slice(2), '--job', String(job + 1)], {
        execArgv: [...process.execArgv, ...V8_FLAGS],
      });
      let tally: Tally | undefined;
      child.on('message', (message: Tally) => (tally = message));
      await once(child, 'close');
      if (!tally) throw new Error(`Process ${job + 1} ended without a result.`);
      return tally;
    }),
  );
  return tallies.reduce((sum, tally) => ({
    counts: add(sum.counts, tally.counts),
    broken: add(sum.broken, tally.broken),
    failed: sum.failed + tally.failed,
    simulatedMs: sum.simulatedMs + tally.simulatedMs,
    cpuMs: sum.cpuMs + tally.cpuMs,
  }));
}

function add(totals: Record<string, number>, more: Record<string, number>) {
  for (const [name, count] of Object.entries(more)) totals[name] = (totals[name] ?? 0) + count;
  return totals;
}
