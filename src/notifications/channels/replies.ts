import { type HttpReply, resultOf } from '../transport.js';
import type { SendResult } from './channel-type.js';

/** What to check for each status that only a person can mend. A reply's own text could quote a secret. */
export type Faults = Record<number, string>;

export function judge(reply: HttpReply, faults: Faults): SendResult {
  const fault = faults[reply.status];
  return fault ? { outcome: 'broken', error: `HTTP ${reply.status}: ${fault}` } : resultOf(reply);
}
