import { SECOND } from '../../src/support/time.js';
import { runScenario } from './run.js';
import { SCENARIOS } from './scenarios.js';

const SCALE = { agents: 2000, timeoutSeconds: 6, graceSeconds: 2 };
const BREACHES_SHOWN = 10;

const chosen = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(SCENARIOS);
const unknown = chosen.find((name) => !Object.hasOwn(SCENARIOS, name));
if (unknown !== undefined) {
  console.error(`There is no scenario "${unknown}". Choose from: ${Object.keys(SCENARIOS).join(', ')}`);
  process.exit(2);
}

const cleanUps: (() => unknown)[] = [];
let cleaning = Promise.resolve();

function cleanUp() {
  cleaning = cleaning.then(async () => {
    while (cleanUps.length > 0) await cleanUps.pop()?.();
  });
  return cleaning;
}

function printRow(name: string, ...cells: (string | number)[]) {
  console.log(name.padEnd(17) + cells.map((cell) => String(cell).padStart(10)).join(''));
}

// PostgreSQL runs detached, and would outlive an interrupted run.
for (const signal of ['SIGINT', 'SIGTERM'])
  process.on(signal, () => void cleanUp().then(() => process.exit(1)));

console.log(
  `3 replicas, ${SCALE.agents} agents, 4 receivers; timeout ${SCALE.timeoutSeconds} s, grace ${SCALE.graceSeconds} s.`,
);
console.log('A repeat is a send made again with the same key after a crash.\n');
printRow('scenario', 'died', 'paged', 'lost', 'false', 'repeats', 'takeover', 'result');
for (const name of chosen) {
  const result = await runScenario(SCENARIOS[name], SCALE, (step) => cleanUps.push(step)).finally(cleanUp);
  const { died, paged, lost, repeats, takeoverMs, raced, starved, breaches } = result;
  const takeover = takeoverMs === undefined ? '-' : `${(takeoverMs / SECOND).toFixed(1)} s`;
  printRow(name, died, paged, lost, result.false, repeats, takeover, breaches.length > 0 ? 'BREACH' : 'ok');
  if (raced > 0)
    console.log(`  and ${raced} outages of agents that raced their deadline, all checked likewise`);
  if (starved > 0) console.log(`  and ${starved} outages of agents that this machine was too busy to run`);
  for (const breach of breaches.slice(0, BREACHES_SHOWN)) console.log(`  ${breach}`);
  if (breaches.length > BREACHES_SHOWN) console.log(`  and ${breaches.length - BREACHES_SHOWN} more`);
  if (breaches.length > 0) process.exitCode = 1;
}
