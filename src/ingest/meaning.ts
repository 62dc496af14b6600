import type { Keywords } from '../agents/keywords.js';
import { fromJson } from '../db/json.js';
import { failIfShort } from '../detection/jobs/short-runs.js';
import type { Signal } from '../detection/jobs/signals.js';
import type { Detection } from '../detection/services.js';
import type { Identity } from './identities.js';
import { type Body, counts, isHeartbeat, type Ping } from './ping.js';

const NO_BODY: Body = { output: '', found: {}, ignored: [] };

/** Whether it is a heartbeat whatever its body or its run may hold, so that nothing need be read first. */
export function isSurelyHeartbeat(ping: Ping, agent: Identity): boolean {
  if (ping.readBody || !counts(ping, agent) || !isHeartbeat(ping)) return false;
  return !ping.signal || (agent.keywords === null && agent.minRunMs === null);
}

/** Keywords overrule the URL, as in Healthchecks, except that a failure which it reports always stands. */
function byKeywords(signal: Signal, { otherwise }: Keywords, { found, ignored }: Body): Signal {
  if (signal.kind === 'failure') return signal;
  if (found.failure) return { ...signal, kind: 'failure', detail: `Its output has "${found.failure}".` };
  // The part that is missing may have had a failure keyword.
  if (ignored.length > 0 && signal.kind !== 'start')
    return { ...signal, kind: 'log', detail: 'Its output could not all be read, so it is no success.' };
  if (found.success) return { ...signal, kind: 'success' };
  if (found.start) return { ...signal, kind: 'start' };
  if (signal.kind !== 'success' || otherwise === 'success') return signal;
  return { ...signal, kind: otherwise, detail: 'Its output has none of the success keywords.' };
}

/** What the ping says once its body is read and the agent's own rules are applied. */
export async function meaningOf(detection: Detection, ping: Ping, agent: Identity): Promise<Ping> {
  const { isPost, status, signal, ignored = [] } = ping;
  if (!counts(ping, agent)) return { isPost, ignored: ['a whole ping, because this agent takes only POST'] };
  if (typeof signal !== 'object') return { isPost, status, signal, ignored };
  const keywords = agent.keywords && fromJson(agent.keywords);
  const body = (await ping.readBody?.(keywords)) ?? NO_BODY;
  const sent = { ...signal, output: body.output || signal.output };
  return {
    isPost,
    status,
    signal: await failIfShort(detection, agent, keywords ? byKeywords(sent, keywords, body) : sent),
    ignored: [...ignored, ...body.ignored],
  };
}
