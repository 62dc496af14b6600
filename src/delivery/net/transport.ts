import { unescape } from 'node:querystring';
import { type Dispatcher, EnvHttpProxyAgent, request } from 'undici';
import { codeOf, Refusal } from '../../support/errors.js';
import { HOUR, SECOND } from '../../support/time.js';
import type { SendResult } from '../channels/common/channel-type.js';
import { guardedConnector, guardProxied, type ProxySettings, routeTo } from './address-guard.js';
import { type MailRequest, sendMail } from './smtp.js';

export interface HttpRequest {
  url: string;
  headers?: Record<string, string>;
  /** JSON text. */
  body: string;
}

export interface HttpReply {
  status: number;
  retryAfterMs?: number;
  headers?: Dispatcher.ResponseData['headers'];
  /** The start of an error's body. It may quote a secret, so it is never shown. */
  text?: string;
}

/** How Stillhere reaches the outside. Only what an instance admin set up is trusted with every private address. */
export interface Transport {
  post(request: HttpRequest, trusted: boolean): Promise<HttpReply>;
  mail(request: MailRequest, trusted: boolean): Promise<void>;
}

/** The transport as one channel has it, with no say in whether it is trusted. */
export interface Outside {
  post(request: HttpRequest): Promise<HttpReply>;
  mail(request: MailRequest): Promise<void>;
}

export function outsideFor(transport: Transport, trusted: boolean): Outside {
  return {
    post: (outgoing) => transport.post(outgoing, trusted),
    mail: (outgoing) => transport.mail(outgoing, trusted),
  };
}

const NO_ANSWER = 'No answer in time';
const NEVER_CONNECTED = new Set(['ECONNREFUSED', 'ENOTFOUND', 'EAI_AGAIN', 'UND_ERR_CONNECT_TIMEOUT']);

/** A library's own error text may quote the URL, which is often the secret. */
export function resultOfFailure(error: unknown): SendResult {
  const outcome = 'unavailable';
  if (error instanceof Refusal)
    return { outcome: error.kind === 'forbidden' ? 'broken' : outcome, error: error.message };
  if (error instanceof Error && error.name === 'TimeoutError') return { outcome, error: NO_ANSWER };
  const code = codeOf(error) ?? (error instanceof Error ? error.name : 'unknown error');
  return { outcome, error: `Could not send: ${code}`, isRefusal: NEVER_CONNECTED.has(code) };
}

export const SEND_TIMEOUT_MS = 15 * SECOND;
const MAX_RETRY_AFTER_MS = HOUR;
const MAX_REPLY_BYTES = 4096;
const REPLY_PATIENCE_MS = SECOND;

/** Reads a wait that is given in seconds or as a date. */
export function retryAfterOf(header: string | string[] | undefined): number | undefined {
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

async function startOf(body: Dispatcher.ResponseData['body']): Promise<string> {
  const timer = setTimeout(() => body.destroy(), REPLY_PATIENCE_MS);
  let bytes = Buffer.alloc(0);
  try {
    for await (const chunk of body as AsyncIterable<Buffer>) {
      bytes = Buffer.concat([bytes, chunk]);
      if (bytes.length >= MAX_REPLY_BYTES) break;
    }
  } catch {
    // The status still stands when its body is cut short.
  }
  clearTimeout(timer);
  return bytes.toString('utf8', 0, MAX_REPLY_BYTES);
}

/** Follows no redirect. */
export class HttpTransport implements Transport {
  readonly #proxies: ProxySettings;
  readonly #allowed: string[];
  readonly #ownName: string | undefined;
  /** Two pools, because an address is checked only on connecting, so an untrusted channel must not reuse a trusted one's. */
  readonly #pools: Record<'trusted' | 'untrusted', Dispatcher>;
  readonly #mailsInFlight = new Set<AbortController>();

  constructor(
    proxies: ProxySettings = { httpProxy: '', httpsProxy: '', noProxy: '' },
    allowed: string[] = [],
    ownName?: string,
  ) {
    // Most proxies open tunnels to port 443 only, so plain HTTP is forwarded.
    const pool = (trusted: boolean): Dispatcher =>
      new EnvHttpProxyAgent({
        ...proxies,
        proxyTunnel: false,
        allowH2: false,
        connect: guardedConnector({ trusted, allowed }),
      });
    this.#proxies = proxies;
    this.#allowed = allowed;
    this.#ownName = ownName;
    this.#pools = { trusted: pool(true), untrusted: pool(false) };
  }

  async post({ url, headers, body }: HttpRequest, trusted: boolean): Promise<HttpReply> {
    const signal = AbortSignal.timeout(SEND_TIMEOUT_MS);
    const target = new URL(url);
    const route = routeTo(target, this.#proxies);
    if (route.proxied) await guardProxied(route, { trusted, allowed: this.#allowed });
    const reply = await request(url, {
      dispatcher: this.#pools[trusted ? 'trusted' : 'untrusted'],
      method: 'POST',
      headers: {
        'content-type': 'application/json',
        'user-agent': 'Stillhere',
        ...basicAuthOf(target),
        ...headers,
      },
      body,
      signal,
    });
    const status = reply.statusCode;
    const head = { status, headers: reply.headers, retryAfterMs: retryAfterOf(reply.headers['retry-after']) };
    if (status >= 400) return { ...head, text: await startOf(reply.body) };
    // The status is the answer. A body that never ends must not turn a success into a repeat.
    void reply.body.dump().catch(() => {});
    return head;
  }

  async mail(outgoing: MailRequest, trusted: boolean): Promise<void> {
    const sending = new AbortController();
    const timer = setTimeout(() => sending.abort(new Refusal('unavailable', NO_ANSWER)), SEND_TIMEOUT_MS);
    this.#mailsInFlight.add(sending);
    try {
      await sendMail(outgoing, this.#ownName, { trusted, allowed: this.#allowed }, sending.signal);
    } finally {
      clearTimeout(timer);
      this.#mailsInFlight.delete(sending);
    }
  }

  async close(): Promise<void> {
    for (const sending of this.#mailsInFlight) sending.abort();
    await Promise.all(Object.values(this.#pools).map((pool) => pool.destroy()));
  }
}

const ABOUT_THE_BODY = new Set([400, 413, 422]);
/** A proxy says these when it has lost track of a request, which may have arrived all the same. */
const FROM_A_PROXY = new Set([502, 504]);
const ABOUT_THE_RECEIVER = new Set([...FROM_A_PROXY, 401, 429, 503]);

export function resultOf({ status, retryAfterMs }: HttpReply): SendResult {
  if (status >= 200 && status < 300) return { outcome: 'delivered' };
  const error = `HTTP ${status}`;
  return ABOUT_THE_BODY.has(status)
    ? { outcome: 'rejected', error, isTooLarge: status === 413 }
    : {
        outcome: 'unavailable',
        error,
        retryAfterMs,
        isRefusal: !FROM_A_PROXY.has(status),
        mayBeOfMessage: !ABOUT_THE_RECEIVER.has(status),
      };
}
