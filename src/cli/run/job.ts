import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Settings } from '../../client/options.js';
import { PingSender } from '../../client/ping-sender.js';
import { warn } from '../output.js';
import { type Ending, exitCodeOf, runChild } from './child.js';
import { Output } from './output.js';

const ANSWER_TIMEOUT_MS = 10_000;
/** The time left to report after a SIGTERM or SIGINT, since a SIGKILL usually follows. */
const STOPPING_MS = 3000;

/** Runs a command once, and reports its start, its exit code and the end of its output. */
export async function runJob(
  program: string,
  args: string[],
  settings: Settings,
  retryMs: number,
): Promise<Ending> {
  const output = new Output();
  const startedAt = performance.now();
  const child = runChild(program, args, output.stdio);
  if (child.process) output.follow(child.process);

  const sender = new PingSender(settings);
  const run = { runId: randomUUID(), create: true };
  const [commandEnded, stop] = [new AbortController(), new AbortController()];
  const policy = { answerTimeoutMs: ANSWER_TIMEOUT_MS, stopped: stop.signal };
  const start =
    child.process &&
    sender.send({ ...run, suffix: 'start' }, { ...policy, stopRetrying: commandEnded.signal });

  const { ending, failure } = await child.ended;
  const ranMs = performance.now() - startedAt;
  commandEnded.abort();
  // The sender's timers and sockets do not keep the process alive.
  const hold = setInterval(() => {}, ANSWER_TIMEOUT_MS);
  const outOfTime = child.askedToStop.then(() => sleep(STOPPING_MS)).then(() => stop.abort());
  const body = failure ?? (await output.tail());
  // Wait for the start ping: if it arrived after the result, it would open a run that never ends.
  await start;
  const lost = await sender.send(
    { ...run, suffix: String(exitCodeOf(ending)), ranMs, body },
    {
      ...policy,
      stopRetrying: AbortSignal.timeout(retryMs),
      onRetrying: (reason) => warn(`The job's result does not reach ${reason}. Still trying.`),
    },
  );
  await Promise.race([output.release(), outOfTime]);
  if (lost) warn(`The job's result was not stored by ${lost.message}.`);
  clearInterval(hold);
  return ending;
}
