import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { Messenger } from '../../client/messenger.js';
import type { Settings } from '../../client/options.js';
import { type Ending, exitCodeOf, runChild, warn } from './child.js';
import { Output } from './output.js';

const PATIENCE_MS = 10_000;
/** Whoever asks this process to stop will soon kill it, and its report with it. */
const STOPPING_MS = 3000;

/** Runs a command once, and reports its start, its exit code and the end of its output. */
export async function runJob(
  program: string,
  args: string[],
  settings: Settings,
  retryMs: number,
): Promise<Ending> {
  const output = new Output();
  const child = runChild(program, args, output.stdio);
  if (child.process) output.follow(child.process);

  const messenger = new Messenger(settings);
  const run = { runId: randomUUID(), create: true };
  const [commandEnded, stop] = [new AbortController(), new AbortController()];
  const effort = { patienceMs: PATIENCE_MS, stopped: stop.signal };
  const start =
    child.process && messenger.send({ ...run, suffix: 'start' }, { ...effort, enough: commandEnded.signal });

  const { ending, failure } = await child.ended;
  commandEnded.abort();
  // The messenger's timers and sockets do not keep the process alive.
  const hold = setInterval(() => {}, PATIENCE_MS);
  const outOfTime = child.askedToStop.then(() => sleep(STOPPING_MS)).then(() => stop.abort());
  const body = failure ?? (await output.tail());
  // A start that came after the finish would open a run that nothing ends.
  await start;
  const lost = await messenger.send(
    { ...run, suffix: String(exitCodeOf(ending)), body },
    {
      ...effort,
      enough: AbortSignal.timeout(retryMs),
      onTrouble: (reason) => warn(`The job's result does not reach ${reason}. Still trying.`),
    },
  );
  await Promise.race([output.release(), outOfTime]);
  if (lost) warn(`The job's result was not stored by ${lost.message}.`);
  clearInterval(hold);
  return ending;
}
