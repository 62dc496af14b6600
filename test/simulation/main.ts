import { Command, InvalidArgumentError, Option } from 'commander';
import { loadMutant, MUTANTS } from './mutants.js';
import { simulate } from './run.js';

function wholeNumber(text: string) {
  if (!/^[1-9]\d{0,14}$/.test(text)) throw new InvalidArgumentError('It must be a whole number from 1.');
  return Number(text);
}

const options = new Command('npm run simulate --')
  .description('Runs real replicas through seeded faults on a virtual clock, and checks the five promises.')
  .option('--seeds <count>', 'how many seeds to run', wholeNumber, 200)
  .option('--from <seed>', 'the first of them', wholeNumber, 1)
  .option('--seed <seed>', 'replay one seed, and print what happens', wholeNumber)
  .option('--sql', 'with --seed, print every statement and heartbeat too')
  .addOption(
    new Option('--mutants [names...]', 'take safeguards out, and expect each loss to be caught').choices(
      Object.keys(MUTANTS),
    ),
  )
  .parse()
  .opts<{ seeds: number; from: number; seed?: number; sql?: true; mutants?: true | string[] }>();

const seeds = options.seed
  ? [options.seed]
  : Array.from({ length: options.seeds }, (_value, at) => options.from + at);
const tracing = options.seed ? { print: console.log, sql: options.sql } : {};

async function checkPromises() {
  const totals = new Map<string, number>();
  let failed = 0;
  let simulatedMs = 0;
  for (const seed of seeds) {
    const run = await simulate(seed, tracing);
    simulatedMs += run.simulatedMs;
    for (const [kind, count] of run.counts) totals.set(kind, (totals.get(kind) ?? 0) + count);
    if (!run.violation) continue;
    failed++;
    console.log(`Seed ${seed} breaks "${run.violation.rule}": ${run.violation.detail}`);
    console.log(`  Replay it with: npm run simulate -- --seed ${seed}`);
  }
  for (const kind of [...totals.keys()].toSorted())
    console.log(`${String(totals.get(kind)).padStart(8)}  ${kind}`);
  const minutes = Math.round(simulatedMs / 60_000);
  console.log(`Seeds ${seeds[0]} to ${seeds.at(-1)}, ${minutes} simulated minutes: ${failed} failed.`);
  return failed === 0;
}

async function catchMutant(name: string) {
  const mutant = MUTANTS[name];
  const simulateMutant = await loadMutant(mutant);
  for (const seed of seeds) {
    const { violation } = await simulateMutant(seed, tracing);
    // A seed that fails without the mutation too proves nothing.
    if (violation?.rule !== mutant.breaks || (await simulate(seed)).violation) continue;
    console.log(`${name} is caught by seed ${seed}, "${violation.rule}": ${violation.detail}`);
    return true;
  }
  console.log(`${name} SURVIVED ${seeds.length} seeds.`);
  return false;
}

const results: boolean[] = [];
if (options.mutants) {
  for (const name of options.mutants === true ? Object.keys(MUTANTS) : options.mutants)
    results.push(await catchMutant(name));
} else {
  results.push(await checkPromises());
}
process.exitCode = results.every(Boolean) ? 0 : 1;
