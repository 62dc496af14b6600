import { z } from 'zod';
import { Status } from '../../agents/fields.js';
import { Refusal } from '../../support/errors.js';
import { line } from '../../support/fields.js';
import { toMs } from '../../support/time.js';
import type { Address } from '../forms/address.js';
import { ENROLMENT_PARAMETERS, idFault, keyCredentialOf } from '../forms/enrolment.js';
import { Query } from '../forms/query.js';
import { signalIn, suffixOf } from '../forms/suffix.js';
import type { SecretKind } from '../identities.js';
import type { Answer, Dialect, Reading } from './dialect.js';

// Stillhere's own ping URLs are those of Healthchecks, with a few additions.

const PARAMETERS = {
  status: z
    .string()
    .toUpperCase()
    .pipe(z.enum(Status.options, `must be one of ${Status.options.join(', ')}`))
    .describe("Also sets the agent's status."),
  rid: line(200).toLowerCase().describe("Pairs a run's start with its finish."),
  ranSeconds: z
    .string()
    .regex(/^\d{1,9}(\.\d+)?$/, 'must be a number')
    .transform(Number)
    .describe("How long the run took, which the job's minimum run time then goes by."),
  bare: z.stringbool('must be 1 or 0').describe('1 makes it a heartbeat that ends no run.'),
};

function pingOf(segments: string[], query: Query): Reading['ping'] {
  const { suffix, ignored } = signalIn(segments);
  const status = query.last('status', PARAMETERS.status);
  const runId = query.last('rid', PARAMETERS.rid);
  const ranMs = toMs(query.last('ranSeconds', PARAMETERS.ranSeconds)) ?? undefined;
  const isBare = !suffix && query.last('bare', PARAMETERS.bare);
  const signal = suffix === 'goodbye' ? suffix : { kind: 'success' as const, ...suffix, runId, ranMs };
  return { status, signal: isBare ? undefined : signal, ignored: [...ignored, ...query.ignored] };
}

/** The agent's id is the first segment, unless that is a signal and the query has an id. */
function idIn(address: Address): { id: string | undefined; rest: string[]; query: Query } {
  const query = new Query(address);
  const [first, ...rest] = address.segments;
  const isInQuery = address.parameters.has('id') && (first === undefined || suffixOf(first));
  if (!isInQuery) return { id: first, rest, query };
  return { id: query.last('id', ENROLMENT_PARAMETERS.id), rest: address.segments, query };
}

function* withKey(hash: string, address: Address): Generator<Reading> {
  const { id, rest, query } = idIn(address);
  if (id === undefined || idFault(id)) return;
  const credential = keyCredentialOf(hash, id, query);
  const strays = rest.findLastIndex((segment) => !suffixOf(segment)) + 1;
  if (strays === 0 || rest === address.segments) return yield { credential, ping: pingOf(rest, query) };
  // A proxy may have decoded a slash in the id. That ping is not for the agent that is named by its first part.
  const whole = [id, ...rest.slice(0, strays)].join('/');
  if (!idFault(whole)) {
    const ping = pingOf(rest.slice(strays), query.copy());
    yield { credential: { hash, agent: { id: whole } }, ping };
  }
  const obstacle = 'id: is followed by something that is no signal. Write a slash in an id as %2F.';
  yield { credential: { ...credential, obstacle }, ping: pingOf(rest, query) };
}

/** An id can look like a signal, so in the end the secret decides which it is. */
function* readingsOf(hash: string, address: Address, likely: SecretKind | undefined): Generator<Reading> {
  const [first] = address.segments;
  const isKeyFirst = likely ? likely === 'key' : address.parameters.has('id') || (first && !suffixOf(first));
  if (isKeyFirst) yield* withKey(hash, address);
  yield { credential: { hash }, ping: pingOf(address.segments, new Query(address)) };
  if (!isKeyFirst) yield* withKey(hash, address);
}

function refusalOf(address: Address): Refusal {
  const { id } = idIn(address);
  const isOfKey = id !== undefined && (address.parameters.has('id') || !suffixOf(id));
  const hint = isOfKey ? 'key or agent. Add ?create=1 to enrol a new agent' : 'token';
  // Version 0.1.0 of the SDK recognises this refusal by its first word.
  return (id !== undefined && idFault(id)) || new Refusal('unknown_credential', `Unknown ${hint}.`);
}

const TEXT = 'text/plain; charset=utf-8';
const OK: Answer = { status: 200, type: TEXT, body: 'OK' };
const CREATED: Answer = { status: 201, type: TEXT, body: 'Created' };

const parameters = { ...PARAMETERS, ...ENROLMENT_PARAMETERS };

export const healthchecks: Dialect = {
  // The hosted service has no prefix. There, a URL starts with a UUID, or with a key of 22 characters and a slug.
  prefix: /^\/+(ping\/+|(?=[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}|[\w-]{22}\/+[\w-]))/i,
  documented: [
    { path: '/ping/{token}', summary: 'A heartbeat, or the success of a job', parameters },
    {
      path: '/ping/{key}/{id}',
      summary: "A heartbeat with an enrolment key and an id, or a signal with an agent's token",
      parameters,
    },
    {
      path: '/ping/{key}/{id}/{signal}',
      summary: 'A signal with an enrolment key and an id: start, fail, log, goodbye or an exit code',
      parameters,
    },
  ],
  readingsOf,
  answerTo(receipt, address) {
    if (!receipt) throw refusalOf(address);
    return receipt.created ? CREATED : OK;
  },
};
