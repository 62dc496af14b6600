import type { Problem } from '../../../src/http/problems.js';

export type Parameters = Record<string, string | number | string[] | undefined>;

/** A poll that hangs must fail soon enough for the page to say that it is stale. */
const READ_TIMEOUT_MS = 8000;
const WRITE_TIMEOUT_MS = 120_000;

class ApiError extends Error {
  constructor(
    message: string,
    /** 0 unless Stillhere itself answered. */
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

export function queryString(parameters: Parameters): string {
  const pairs = Object.entries(parameters).flatMap(([name, values]) =>
    [values ?? []].flat().map((value) => [name, String(value)]),
  );
  return pairs.length > 0 ? `?${new URLSearchParams(pairs).toString()}` : '';
}

/** The server puts its public sub-path in the page's base element. */
export function serverUrl(path: string): string {
  return new URL(path, document.baseURI).href;
}

export function apiUrl(path: string, parameters: Parameters = {}): string {
  return serverUrl(`api/v1${path}${queryString(parameters)}`);
}

async function call<Result>(url: string, init: RequestInit, timeoutMs: number): Promise<Result> {
  const response = await fetch(url, { ...init, signal: AbortSignal.timeout(timeoutMs) }).catch(() => {
    throw new ApiError('The server did not answer.', 0);
  });
  if (response.ok) return JSON.parse((await response.text()) || 'null');
  // A proxy may answer anything while the server restarts, even 404, and that must not end the polling.
  const problem: Partial<Problem> = await response.json().catch(() => ({}));
  if (problem.detail === undefined) throw new ApiError(`The server answered HTTP ${response.status}.`, 0);
  throw new ApiError(problem.detail, response.status);
}

/** `mayShare` lets the server give an answer that it has just worked out for someone else. */
export function read<Result>(path: string, parameters?: Parameters, mayShare = false): Promise<Result> {
  const headers = { 'cache-control': mayShare ? 'max-stale' : 'no-cache' };
  // With no-store, max-stale speaks to the server alone and never to the browser's own cache.
  return call(apiUrl(path, parameters), { headers, cache: 'no-store' }, READ_TIMEOUT_MS);
}

export function send<Result = null>(
  method: 'POST' | 'PUT' | 'PATCH' | 'DELETE',
  path: string,
  body?: object,
): Promise<Result> {
  const headers = { 'x-stillhere-csrf': '1', ...(body && { 'content-type': 'application/json' }) };
  return call(apiUrl(path), { method, headers, body: JSON.stringify(body) }, WRITE_TIMEOUT_MS);
}
