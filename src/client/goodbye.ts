import { Refusal } from './errors.js';
import { Messenger } from './messenger.js';
import type { Settings } from './options.js';

/** With the 2 s of closing, this is well within the 10 s that Docker gives a process to stop. */
const LIMIT_MS = 3000;
const MIN_PATIENCE_MS = 1000;

/** Resolves to why the goodbye did not get through, if it did not. */
export async function sayGoodbye(settings: Settings, firstServer: URL): Promise<string | undefined> {
  const limit = new AbortController();
  const cancel = settings.clock.after(LIMIT_MS, () => limit.abort(), { holdProcess: true });
  const patienceMs = Math.max(LIMIT_MS / settings.servers.length, MIN_PATIENCE_MS);
  const failure = await new Messenger(settings, firstServer).send(
    { suffix: 'goodbye', create: false },
    { patienceMs, enough: limit.signal, stopped: limit.signal },
  );
  cancel();
  // An agent that the server does not know has left already, perhaps by a try whose answer was lost.
  return failure instanceof Refusal ? undefined : failure?.message;
}
