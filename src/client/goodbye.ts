import { Refusal } from './errors.js';
import type { Settings } from './options.js';
import { PingSender } from './ping-sender.js';

/** Together with the 2 s that closing may take, this fits in the 10 s that Docker gives a process to stop. */
const LIMIT_MS = 3000;
const MIN_ANSWER_TIMEOUT_MS = 1000;

/** Resolves to why the goodbye did not get through, if it did not. */
export async function sayGoodbye(settings: Settings, firstServer: URL): Promise<string | undefined> {
  const limit = new AbortController();
  const cancel = settings.clock.after(LIMIT_MS, () => limit.abort(), { holdProcess: true });
  const answerTimeoutMs = Math.max(LIMIT_MS / settings.servers.length, MIN_ANSWER_TIMEOUT_MS);
  const failure = await new PingSender(settings, firstServer).send(
    { suffix: 'goodbye', create: false },
    { answerTimeoutMs, stopRetrying: limit.signal, stopped: limit.signal },
  );
  cancel();
  // A refusal means that the agent is already removed, perhaps by an earlier try whose answer was lost.
  return failure instanceof Refusal ? undefined : failure?.message;
}
