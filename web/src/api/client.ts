import type { Answer, Input, Method, Path, Problem } from '#api';
import { type AnyInput, apiPath } from '../../../src/support/api-request.js';

/** A poll that hangs must fail soon enough for the page to say that it is stale. */
const READ_TIMEOUT_MS = 8000;
const WRITE_TIMEOUT_MS = 120_000;

class ApiError extends Error {
  constructor(
    message: string,
    /** The HTTP status, or 0 if the answer did not come from Stillhere itself. */
    readonly status: number,
  ) {
    super(message);
  }
}

/** The server understood and said no, so asking again will not help. */
export function isRefusal(error: unknown): error is ApiError {
  return error instanceof ApiError && error.status >= 400 && error.status < 500 && error.status !== 429;
}

export function isLoggedOut(error: unknown): boolean {
  return error instanceof ApiError && error.status === 401;
}

/** The server puts its public sub-path in the page's base element. */
export function serverUrl(path: string): string {
  return new URL(path, document.baseURI).href;
}

export function downloadUrl<P extends Path<'GET'>>(path: P, input: Input<'GET', P>): string {
  return serverUrl(apiPath(path, input));
}

async function call<Result>(
  path: string,
  input: AnyInput,
  init: RequestInit,
  timeoutMs: number,
): Promise<Result> {
  const url = serverUrl(apiPath(path, input));
  const response = await fetch(url, {
    ...init,
    body: JSON.stringify(input.body),
    signal: AbortSignal.timeout(timeoutMs),
  }).catch(() => {
    throw new ApiError('The server did not answer.', 0);
  });
  if (response.ok) return JSON.parse((await response.text()) || 'null');
  // A proxy may answer anything while the server restarts, even 404, and that must not end the polling.
  const problem: Partial<Problem> = await response.json().catch(() => ({}));
  if (problem.detail === undefined) throw new ApiError(`The server answered HTTP ${response.status}.`, 0);
  throw new ApiError(problem.detail, response.status);
}

/** With `mayShare`, the server may reuse an answer that it has just computed for another request. */
export function read<P extends Path<'GET'>>(
  path: P,
  input: Input<'GET', P>,
  mayShare = false,
): Promise<Answer<'GET', P>> {
  const headers = { 'cache-control': mayShare ? 'max-stale' : 'no-cache' };
  // no-store keeps the browser's own cache out of it, so that max-stale applies only to the server.
  return call(path, input, { headers, cache: 'no-store' }, READ_TIMEOUT_MS);
}

export function send<M extends Exclude<Method, 'GET'>, P extends Path<M>>(
  method: M,
  path: P,
  input: Input<M, P>,
): Promise<Answer<M, P>> {
  const headers = { 'x-stillhere-csrf': '1', ...('body' in input && { 'content-type': 'application/json' }) };
  return call(path, input, { method, headers }, WRITE_TIMEOUT_MS);
}
