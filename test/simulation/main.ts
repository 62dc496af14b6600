import { Command, InvalidArgumentError, Option } from 'commander';
import { Context, RULES, type Rule } from './context.js';
import { MUTANTS } from './mutants.js';
import { loadMutant } from './mutate.js';
import { simulate } from './run.js';
import { runJobs, runSeeds } from './seeds.js';

function wholeNumber(text: string) {
  if (!/^[1-9]\d{0,14}$/.test(text)) throw new InvalidArgumentError('It must be a whole number from 1.');
  return Number(text);
}

const options = new Command('npm run simulate --')
  .description('Runs real replicas through seeded faults on a virtual clock, and checks the rules of paging.')
  .option('--seeds <count>', 'how many seeds to run: 200, or for each mutant up to 2,000', wholeNumber)
  .option('--from <seed>', 'the first of them', wholeNumber, 1)
  .option('--jobs <count>', 'how many processes share the seeds', wholeNumber, 1)
  .addOption(new Option('--job <number>').argParser(wholeNumber).hideHelp())
  .option('--seed <seed>', 'replay one seed, and print what happens', wholeNumber)
  .option('--sql', 'with --seed, print every statement and heartbeat too')
  .option('--keep-going', 'play on after a violation, and report the first of each rule')
  .addOption(new Option('--rule <names...>', 'play on, and report only these').choices(Object.keys(RULES)))
  .addOption(
    new Option('--mutants [names...]', 'take safeguards out, and expect each loss to be caught')
      .choices(Object.keys(MUTANTS))
      .conflicts('jobs'),
  )
  .parse()
  .opts<{
    seeds?: number;
    from: number;
    jobs: number;
    job?: number;
    seed?: number;
    sql?: true;
    keepGoing?: true;
    rule?: Rule[];
    mutants?: true | string[];
  }>();

const seeds = options.seed
  ? [options.seed]
  : Array.from(
      { length: options.seeds ?? (options.mutants ? 2000 : 200) },
      (_value, at) => options.from + at,
    );
const runOptions = {
  keepGoing: options.keepGoing ?? options.rule !== undefined,
  ...(options.seed && { print: console.log, sql: options.sql }),
};

async function checkRules() {
  const { counts, broken, failed, simulatedMs, cpuMs } = options.seed
    ? await runSeeds(seeds, runOptions, options.rule)
    : await runJobs(options.jobs);
  const print = (totals: Record<string, number>, prefix = '') => {
    for (const kind of Object.keys(totals).toSorted())
      console.log(`${String(totals[kind]).padStart(8)}  ${prefix}${kind}`);
  };
  print(counts);
  print(broken, 'seeds break ');
  // A replay prints the same each time.
  const cost = options.seed ? '' : `, ${Math.round(cpuMs / seeds.length)} ms of CPU each`;
  const minutes = Math.round(simulatedMs / 60_000);
  console.log(`Seeds ${seeds[0]} to ${seeds.at(-1)}, ${minutes} simulated minutes${cost}: ${failed} failed.`);
  if (failed > 0) console.log('Replay one with: npm run simulate -- --seed N');
  return failed === 0;
}

async function catchMutant(name: string) {
  const mutant = MUTANTS[name];
  const simulateMutant = await loadMutant(mutant);
  for (const seed of seeds) {
    if (mutant.ordeal && new Context(seed, {}).ordeal !== mutant.ordeal) continue;
    const [violation] = (await simulateMutant(seed, runOptions)).violations;
    // A seed that fails without the mutation too proves nothing.
    if (violation?.rule !== mutant.breaks || (await simulate(seed)).violations.length > 0) continue;
    console.log(`${name} is caught by seed ${seed}, as ${violation.rule}: ${violation.detail}`);
    return true;
  }
  console.log(`${name} SURVIVED ${seeds.length} seeds.`);
  return false;
}

const results: boolean[] = [];
if (options.job) {
  const { job, jobs, rule } = options;
  const share = seeds.filter((_seed, at) => at % jobs === job - 1);
  process.send?.(await runSeeds(share, runOptions, rule));
} else if (options.mutants) {
  for (const name of options.mutants === true ? Object.keys(MUTANTS) : options.mutants)
    results.push(await catchMutant(name));
} else {
  results.push(await checkRules());
}
process.exitCode = results.every(Boolean) ? 0 : 1;
