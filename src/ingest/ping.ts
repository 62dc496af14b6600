import type { StoredStatus } from '../agents/fields.js';
import type { Signal } from '../detection/jobs/signals.js';
import type { Identity } from './identities.js';

export interface Ping {
  isPost: boolean;
  status?: StoredStatus;
  /** Without one it is a bare heartbeat, which ends no run. */
  signal?: Signal | 'goodbye';
}

/** Whether it counts at all for an agent with that setting. */
export function counts({ isPost }: Ping, { postOnly }: Pick<Identity, 'postOnly'>): boolean {
  return isPost || !postOnly;
}

export function isHeartbeat({ signal }: Ping): boolean {
  return !signal || (signal !== 'goodbye' && signal.kind === 'success');
}

/** Whether it is a job's signal that needs a row of its own, whatever state the job is in. */
export function needsOwnRow({ signal }: Ping): boolean {
  if (typeof signal !== 'object') return false;
  return signal.kind !== 'success' || Boolean(signal.output || signal.runId) || signal.exitCode === 0;
}
