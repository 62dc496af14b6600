import type { StoredStatus } from '../agents/fields.js';
import type { KeywordKind, Keywords } from '../agents/keywords.js';
import type { Signal } from '../detection/jobs/signals.js';
import type { Identity } from './identities.js';

export interface Body {
  /** Its end, as text. */
  output: string;
  /** A keyword of each kind that it has anywhere. */
  found: Partial<Record<KeywordKind, string>>;
  /** Names what could not be read. */
  ignored: string[];
}

export interface Ping {
  isPost: boolean;
  status?: StoredStatus;
  /** Without one it is a bare heartbeat, which ends no run. */
  signal?: Signal | 'goodbye';
  /** It is read only once the sender is known, since the agent's keywords are sought as it goes by. */
  readBody?: (keywords: Keywords | null) => Promise<Body>;
  /** Names the parts that were not understood. It never has a value of theirs, which may be a secret. */
  ignored?: string[];
}

/** Whether it counts at all for an agent with that setting. */
export function counts({ isPost }: Ping, { postOnly }: Pick<Identity, 'postOnly'>): boolean {
  return isPost || !postOnly;
}

export function isHeartbeat({ signal }: Ping): boolean {
  return !signal || (signal !== 'goodbye' && signal.kind === 'success');
}

/** Whether it is a job's signal that needs a row of its own, whatever state the job is in. */
export function needsOwnRow({ signal, readBody }: Ping): boolean {
  if (typeof signal !== 'object') return false;
  return (
    signal.kind !== 'success' || Boolean(readBody || signal.output || signal.runId) || signal.exitCode === 0
  );
}
