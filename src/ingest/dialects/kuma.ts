import { z } from 'zod';
import type { Signal } from '../../detection/jobs/signals.js';
import type { Ping } from '../ping.js';

/** Uptime Kuma shows its URL with these parameters in it and scripts append their own, so the last one counts. */
const LastGiven = z
  .union([z.string(), z.array(z.string())])
  .transform((given) => [given].flat().at(-1))
  .optional();

export const KumaQuery = z.object({ status: LastGiven, msg: LastGiven });

export const KumaAnswer = z.object({ ok: z.boolean(), msg: z.string().optional() });

/** As in Uptime Kuma, any status but `up` is a failure. */
export function kumaPingOf(method: string, { status, msg }: z.output<typeof KumaQuery>): Ping {
  const detail = msg
    ?.replaceAll(/\p{Cc}/gu, ' ')
    .slice(0, 200)
    .toWellFormed();
  const signal: Signal =
    !status || status === 'up' ? { kind: 'success' } : { kind: 'failure', detail, output: detail };
  return { isPost: method === 'POST', signal };
}
