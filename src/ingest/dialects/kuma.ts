import { z } from 'zod';
import type { Address } from '../forms/address.js';
import { Query } from '../forms/query.js';
import { signalIn } from '../forms/suffix.js';
import type { Dialect, Reading } from './dialect.js';

const parameters = {
  status: z.string().describe('Anything but up is a failure.'),
  msg: z
    .string()
    .transform((text) =>
      text
        .replaceAll(/\p{Cc}/gu, ' ')
        .slice(0, 200)
        .toWellFormed(),
    )
    .describe("A failure's detail."),
};

function pingOf(address: Address): Reading['ping'] {
  const query = new Query(address);
  const isUp = query.all('status', parameters.status).every((status) => status === 'up');
  const detail = query.last('msg', parameters.msg);
  // Uptime Kuma puts `ping=` in every URL that it shows, so only one with a value is named.
  if (query.last('ping', z.string())) query.ignore('the parameter "ping"');
  const { suffix = { kind: 'success' }, ignored } = signalIn(address.segments);
  return {
    signal: isUp ? suffix : { kind: 'failure', detail, output: detail },
    ignored: [...ignored, ...query.ignored],
  };
}

export const kuma: Dialect = {
  prefix: /^\/+api\/+push\/+/i,
  documented: [{ path: '/api/push/{token}', summary: "Uptime Kuma's push URL", parameters }],
  readingsOf: (hash, address) => [{ credential: { hash }, ping: pingOf(address) }],
  answerTo: (receipt) => ({
    status: receipt ? 200 : 404,
    type: 'application/json; charset=utf-8',
    body: JSON.stringify(receipt ? { ok: true } : { ok: false, msg: 'Unknown token.' }),
  }),
};
