import { STATUS_CODES } from 'node:http';
import type { Duplex } from 'node:stream';
import type { FastifyReply } from 'fastify';
import { ZodError, z } from 'zod';
import { PROBLEM_TYPE_PREFIX } from '../client/wire.js';
import type { Engine } from '../db/engine.js';
import { codeOf, messageOf, Refusal, type RefusalKind } from '../support/errors.js';
import { describeIssues } from '../support/fields.js';
import { ONE_OBJECT } from '../support/json-limits.js';

/** RFC 9457. */
export const Problem = z.object({
  type: z.string(),
  title: z.string(),
  status: z.number(),
  detail: z.string(),
});
export type Problem = z.output<typeof Problem>;

type ProblemKind = RefusalKind | 'internal';

/** Each key ends the `type` of a problem, so it is public. */
const STATUS_OF: Record<ProblemKind, number> = {
  invalid: 400,
  unauthenticated: 401,
  forbidden: 403,
  not_found: 404,
  unknown_credential: 404,
  conflict: 409,
  too_large: 413,
  too_many: 429,
  internal: 500,
  unavailable: 503,
};

/** Fastify's own messages leave out the limit, or repeat the URL, which may hold a token. */
const FRAMEWORK_DETAILS: Record<string, string> = {
  FST_ERR_CTP_BODY_TOO_LARGE: `body: must be at most ${ONE_OBJECT.bytes} bytes`,
  FST_ERR_CTP_INVALID_MEDIA_TYPE: 'Content-Type: must be application/json',
  FST_ERR_CTP_INVALID_JSON_BODY: 'body: is not valid JSON',
  FST_ERR_CTP_INVALID_CONTENT_LENGTH: 'body: must be as long as Content-Length says',
  FST_ERR_BAD_URL: 'The path has a malformed percent escape.',
  FST_ERR_MAX_PARAM_LENGTH: 'The path is too long: an id is at most 200 characters.',
};

/** Without a kind, it takes the first that has this status. */
export function problem(status: number, detail: string, kind?: ProblemKind): Problem {
  const name = kind ?? Object.entries(STATUS_OF).find(([, each]) => each === status)?.[0] ?? 'invalid';
  return { type: PROBLEM_TYPE_PREFIX + name, title: STATUS_CODES[status] ?? 'Error', status, detail };
}

export function problemFor(error: unknown, engine: Engine): Problem {
  if (error instanceof Refusal) return problem(STATUS_OF[error.kind], error.message, error.kind);
  if (error instanceof ZodError) return problem(400, describeIssues(error, 'request'));
  if (engine.isOutage(error)) return problem(503, 'The database is not available. Try again.');
  const status = error instanceof Error && 'statusCode' in error ? Number(error.statusCode) : 500;
  if (status >= 400 && status < 500)
    return problem(status, FRAMEWORK_DETAILS[codeOf(error) ?? ''] ?? messageOf(error));
  return problem(500, "Something went wrong. The server's log has the cause.");
}

/** A ping that met a limit may be sent again as soon as one that the server could not store. */
export const RETRY_SOON = { 'retry-after': '1' };

export function headersFor({ status }: Problem): Record<string, string> {
  return {
    'content-type': 'application/problem+json; charset=utf-8',
    ...(status === 401 && { 'www-authenticate': 'Bearer' }),
    ...(status === 503 && RETRY_SOON),
  };
}

export function sendProblem(reply: FastifyReply, body: Problem): FastifyReply {
  return reply.code(body.status).headers(headersFor(body)).send(JSON.stringify(body));
}

/** Answers on a connection that the HTTP server has let go of. */
export function endWithProblem(stream: Duplex, answer: Problem): void {
  const body = JSON.stringify(answer);
  const headers = { ...headersFor(answer), 'content-length': Buffer.byteLength(body), connection: 'close' };
  const lines = Object.entries(headers).map(([name, value]) => `${name}: ${value}\r\n`);
  stream.end(`HTTP/1.1 ${answer.status} ${answer.title}\r\n${lines.join('')}\r\n${body}`, () =>
    stream.destroy(),
  );
}
