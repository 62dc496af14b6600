import { SECOND } from '../../src/support/time.js';
import { runScenario } from './run.js';
import { SCENARIOS } from './scenarios.js';

const SCALE = { agents: 2000, timeoutSeconds: 6, graceSeconds: 2, missesRuns: true };
const BREACHES_SHOWN = 10;
const COUNTS = [
  'died',
  'paged',
  'held',
  'pools',
  'gateways',
  'failed',
  'missed',
  'lost',
  'false',
  'repeats',
] as const;

const chosen = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(SCENARIOS);
const unknown = chosen.find((name) => !Object.hasOwn(SCENARIOS, name));
if (unknown !== undefined) {
  console.error(`There is no scenario "${unknown}". Choose from: ${Object.keys(SCENARIOS).join(', ')}`);
  process.exit(2);
}

/** Runs scenarios one after another, and cleans up after each. */
function newLane(names: string[]) {
  const cleanUps: (() => unknown)[] = [];
  let cleaning = Promise.resolve();
  const cleanUp = () => {
    cleaning = cleaning.then(async () => {
      while (cleanUps.length > 0) await cleanUps.pop()?.();
    });
    return cleaning;
  };
  const run = async () => {
    for (const name of names) {
      const startedAt = Date.now();
      const result = await runScenario(SCENARIOS[name], SCALE, (step) => cleanUps.push(step)).finally(
        cleanUp,
      );
      printResult(name, result, Date.now() - startedAt);
      if (result.breaches.length > 0) process.exitCode = 1;
    }
  };
  return { run, cleanUp };
}

function printRow(name: string, ...cells: (string | number)[]) {
  console.log(name.padEnd(17) + cells.map((cell) => String(cell).padStart(9)).join(''));
}

function printResult(name: string, result: Awaited<ReturnType<typeof runScenario>>, tookMs: number) {
  const { takeoverMs, raced, starved, breaches } = result;
  const takeover = takeoverMs === undefined ? '-' : `${(takeoverMs / SECOND).toFixed(1)} s`;
  const time = `${Math.round(tookMs / SECOND)} s`;
  printRow(
    name,
    ...COUNTS.map((count) => result[count]),
    takeover,
    time,
    breaches.length > 0 ? 'BREACH' : 'ok',
  );
  if (raced > 0)
    console.log(`  and ${raced} outages of agents that raced their deadline, all checked likewise`);
  if (starved > 0) console.log(`  and ${starved} outages of agents that this machine was too busy to run`);
  for (const breach of breaches.slice(0, BREACHES_SHOWN)) console.log(`  ${breach}`);
  if (breaches.length > BREACHES_SHOWN) console.log(`  and ${breaches.length - BREACHES_SHOWN} more`);
}

const lanes = [
  newLane(chosen.filter((name) => !SCENARIOS[name].mostlyWaits)),
  newLane(chosen.filter((name) => SCENARIOS[name].mostlyWaits)),
];
const cleanUpAll = () => Promise.all(lanes.map(({ cleanUp }) => cleanUp()));

// PostgreSQL runs detached, and would outlive an interrupted run.
for (const signal of ['SIGINT', 'SIGTERM'])
  process.on(signal, () => void cleanUpAll().then(() => process.exit(1)));

console.log(
  `3 replicas and up to ${SCALE.agents} agents; timeout ${SCALE.timeoutSeconds} s, grace ${SCALE.graceSeconds} s.`,
);
console.log(
  'A death is paged or held. Pools, gateways, failed and missed count outages that must each page once.',
);
console.log('A repeat is a send made again with the same key after a crash.\n');
printRow('scenario', ...COUNTS, 'takeover', 'time', 'result');
await Promise.all(lanes.map(({ run }) => run())).finally(cleanUpAll);
