import type { Readable } from 'node:stream';
import { z } from 'zod';
import { Status } from '../../agents/fields.js';
import { OUTPUT_BYTES } from '../../client/wire.js';
import type { Signal } from '../../detection/jobs/signals.js';
import { Refusal } from '../../support/errors.js';
import type { Ping } from '../ping.js';
import { EnrolmentQuery, SIGNAL_SUFFIX } from '../protocol.js';

// Stillhere's own ping URLs are those of Healthchecks, with a few additions.

/** The size that Healthchecks takes. */
const MAX_BODY_BYTES = 2_621_440;

export const PingQuery = EnrolmentQuery.extend({
  status: z.string().toUpperCase().pipe(Status).optional().describe("Also sets the agent's status."),
  rid: z.guid('must be a UUID').toLowerCase().optional().describe("Pairs a run's start with its finish."),
});
export type PingQuery = z.output<typeof PingQuery>;

/** Reads a body of any size up to the limit in bounded memory. The end is where a job says what went wrong. */
export async function tailOf(body: Readable): Promise<string> {
  let tail = Buffer.alloc(0);
  let bytes = 0;
  for await (const chunk of body.iterator({ destroyOnReturn: false })) {
    bytes += Buffer.byteLength(chunk);
    if (bytes > MAX_BODY_BYTES)
      throw new Refusal('too_large', `body: must be at most ${MAX_BODY_BYTES} bytes`);
    tail = Buffer.concat([tail, chunk]).subarray(-OUTPUT_BYTES);
  }
  return tail.toString().replaceAll('\0', '\uFFFD');
}

function signalOf(suffix: string | undefined): Pick<Signal, 'kind' | 'exitCode'> | 'goodbye' {
  if (suffix === undefined) return { kind: 'success' };
  if (suffix === 'goodbye') return suffix;
  if (suffix === 'start' || suffix === 'log') return { kind: suffix };
  if (suffix === 'fail') return { kind: 'failure' };
  const exitCode = Number(suffix);
  if (!SIGNAL_SUFFIX.test(suffix) || exitCode > 255) {
    throw new Refusal('invalid', 'signal: must be start, fail, log, goodbye or an exit code from 0 to 255');
  }
  return { kind: exitCode === 0 ? 'success' : 'failure', exitCode };
}

export function pingOf(
  { method, body }: { method: string; body: unknown },
  suffix: string | undefined,
  { rid, status }: PingQuery,
): Ping {
  const signal = signalOf(suffix);
  const output = typeof body === 'string' ? body : undefined;
  return {
    isPost: method === 'POST',
    status,
    signal: signal === 'goodbye' ? signal : { ...signal, runId: rid, output },
  };
}
