import { unescape } from 'node:querystring';
import { Agent, request } from 'undici';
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

/** How channels reach the outside. */
export interface Transport {
  post(request: HttpRequest): Promise<HttpReply>;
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
