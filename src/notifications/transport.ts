import { unescape } from 'node:querystring';
import { Agent, request } from 'undici';
import { codeOf, Refusal } from '../support/errors.js';
import { HOUR, SECOND } from '../support/time.js';
import type { SendResult } from './channels/channel-type.js';

export interface HttpRequest {
  url: string;
  headers?: Record<string, string>;
  /** JSON text. */
  body: string;
}

export interface HttpReply {
  status: number;
  retryAfterMs?: number;
}

/** How Stillhere reaches the outside. Only what an instance admin set up is trusted with private addresses. */
export interface Transport {
  post(request: HttpRequest, trusted: boolean): Promise<HttpReply>;
}

/** The transport as one channel has it, with no say in whether it is trusted. */
export interface Outside {
  post(request: HttpRequest): Promise<HttpReply>;
}

export function outsideFor(transport: Transport, trusted: boolean): Outside {
  return { post: (outgoing) => transport.post(outgoing, trusted) };
}

/** A library's own error text may quote the URL, which is often the secret. */
export function resultOfFailure(error: unknown): SendResult {
  const outcome = 'unavailable';
  if (error instanceof Refusal) return { outcome, error: error.message };
  if (error instanceof Error && error.name === 'TimeoutError') return { outcome, error: 'No answer in time' };
  return {
    outcome,
    error: `Could not send: ${codeOf(error) ?? (error instanceof Error ? error.name : 'unknown error')}`,
  };
}

export const SEND_TIMEOUT_MS = 15 * SECOND;
const MAX_RETRY_AFTER_MS = HOUR;

function retryAfterOf(header: string | string[] | undefined): number | undefined {
  if (typeof header !== 'string') return undefined;
  const waitMs = /^\d+(\.\d+)?$/.test(header) ? Number(header) * SECOND : Date.parse(header) - Date.now();
  return waitMs > 0 ? Math.min(Math.ceil(waitMs), MAX_RETRY_AFTER_MS) : undefined;
}

function basicAuthOf({ username, password }: URL): { authorization?: string } {
  if (!username && !password) return {};
  return {
    authorization: `Basic ${Buffer.from(unescape(`${username}:${password}`)).toString('base64')}`,
  };
}

/** Follows no redirect. */
export class HttpTransport implements Transport {
  readonly #dispatcher = new Agent();

  async post({ url, headers, body }: HttpRequest): Promise<HttpReply> {
    const reply = await request(url, {
      dispatcher: this.#dispatcher,
      method: 'POST',
      headers: {
        'content-type': 'application/json',
        'user-agent': 'Stillhere',
        ...basicAuthOf(new URL(url)),
        ...headers,
      },
      body,
      signal: AbortSignal.timeout(SEND_TIMEOUT_MS),
    });
    // The status is the answer. A body that never ends must not turn a success into a repeat.
    void reply.body.dump().catch(() => {});
    return { status: reply.statusCode, retryAfterMs: retryAfterOf(reply.headers['retry-after']) };
  }

  close(): Promise<void> {
    return this.#dispatcher.destroy();
  }
}

const ABOUT_THE_BODY = new Set([400, 413, 422]);

export function resultOf({ status, retryAfterMs }: HttpReply): SendResult {
  if (status >= 200 && status < 300) return { outcome: 'delivered' };
  const error = `HTTP ${status}`;
  return ABOUT_THE_BODY.has(status)
    ? { outcome: 'rejected', error }
    : { outcome: 'unavailable', error, retryAfterMs };
}
