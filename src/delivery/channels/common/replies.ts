import type { z } from 'zod';
import { type HttpReply, resultOf } from '../../net/transport.js';
import type { SendResult } from './channel-type.js';

/** Advice for each status that only a person can fix. A reply's own text is not shown, since it could quote a secret. */
export type Faults = Record<number, string>;

/** `throttledMs` is the wait after a 429 that has no Retry-After. */
export function judge(reply: HttpReply, faults: Faults, throttledMs?: number): SendResult {
  const { status, retryAfterMs = status === 429 ? throttledMs : undefined } = reply;
  const fault = faults[status];
  return fault
    ? { outcome: 'broken', error: `HTTP ${status}: ${fault}` }
    : resultOf({ status, retryAfterMs });
}

/** Undefined when the body is something else, such as a proxy's error page. */
export function errorBodyOf<Body>({ text = '' }: HttpReply, schema: z.ZodType<Body>): Body | undefined {
  try {
    return schema.parse(JSON.parse(text));
  } catch {
    return undefined;
  }
}
